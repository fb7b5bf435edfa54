#!/usr/bin/env python3
"""Lists the public surface, one promise a line, and compares a listing with the last release's.

    surface.py c HEADER SHARED_LIBRARY
    surface.py rust RUSTDOC_FOLDER
    surface.py check RELEASED PRESENT CHANGELOG VERSION

The check fails for a break, unless the changelog names it with an upgrade step in a section later than VERSION's.

What may not grow, such as a trait's required methods, is on one line, so that growth shows as a change.
"""

import html
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

SIZE = re.compile(r"struct (\w+) has (\d+) bytes")
MEMBER = re.compile(r"member (\w+)\.\w+ at (\d+):")
# The shape of a Rust struct's private fields, and the converter of a Go field.
PRIVATE = re.compile(r"\(/\* private fields \*/\);|,with=\w+")


def squeeze(text: str) -> str:
    return re.sub(r",? ?([)>])(?<!->)", r"\1", " ".join(text.split())).replace("( ", "(")


def unnamed(declaration: str) -> str:
    """A C declaration without the names of its parameters, which may change."""
    return squeeze(re.sub(r"(?<=[ *])(?<!\(\*)\w+(?=[,)])", "", squeeze(declaration))).replace(" ,", ",").replace("struct ", "")


def c_layouts(header: Path, text: str) -> list[str]:
    """Has the compiler say where each member is."""
    prints = []
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.DOTALL):
        fixed = "" if "size_t size;" in body else ", for good"
        prints.append(f'printf("struct {name} has %zu bytes{fixed}\\n", sizeof({name}));')
        for declaration in map(unnamed, body.split(";")[:-1]):
            member = (re.findall(r"\(\*(\w+)\)", declaration) or re.findall(r"\w+$", declaration))[0]
            prints.append(f'printf("member {name}.{member} at %zu: {declaration}\\n", offsetof({name}, {member}));')
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "layouts.c"), Path(folder, "layouts")
        source.write_text("#include <stdio.h>\nint main(void) {\n" + "\n".join(prints) + "\n}\n")
        subprocess.run([*shlex.split(os.environ.get("CC", "cc")), "-include", header, source, "-o", program], check=True)
        return subprocess.check_output([program], text=True).splitlines()


def list_c(header: Path, library: Path) -> Iterator[str]:
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", header.read_text(), flags=re.DOTALL)
    declared = {name: whole for whole, name in re.findall(r"^(\w[^(\n]*\b(fleetcore_\w+)\([^;]*);", text, re.MULTILINE)}
    for line in subprocess.check_output(["nm", "-D", "--defined-only", library], text=True).splitlines():
        name = line.split()[-1]
        yield f"function {name}: {unnamed(declared.get(name, 'not declared').replace(name, ''))}"
    yield f"soname {library.name}"
    yield from (f"constant {it}" for it in re.findall(r"FLEETCORE_\w+ = \d+", text))
    yield from (f"macro {it}" for it in re.findall(r"^#define (\w+) ", text, re.MULTILINE))
    yield from (f"handle {it}" for it in re.findall(r"typedef struct (\w+) \w+;", text))
    yield from (f"enum {name}: {kind}" for kind, name in re.findall(r"typedef (\w+_t) (\w+);", text))
    yield from c_layouts(header, text)


def plain(markup: str) -> str:
    """Rustdoc's code as one line of text."""
    markup = re.sub(r"</?div", r" \g<0>", markup)
    text = html.unescape(re.sub(r"<summary.*?</summary>|<[^>]*>", "", markup, flags=re.DOTALL))
    return squeeze(text.replace("ⓘ", ""))


def headers(markup: str) -> list[str]:
    found = map(plain, re.findall(r'<h[34] class="code-header">(.*?)</h[34]>', markup, re.DOTALL))
    return [re.sub(r"\b[a-z_]\w*: ", "", it) if "fn " in it else it for it in found]


def rust_item(page: str) -> Iterator[str]:
    sections = dict(re.findall(r'<h2 id="([\w-]+)"(.*?)(?=<h2 id="[\w-]+" class="[^"]*section-header|\Z)', page, re.DOTALL))
    declaration = plain(re.findall(r'<pre class="rust item-decl">(.*?)</pre>', page, re.DOTALL)[0])
    start = declaration.partition(" {")[0]
    if "pub trait " in start:
        yield f"{start} requires {{{'; '.join(sorted(headers(sections.get('required-methods', ''))))}}}"
        yield from headers(sections.get("provided-methods", "") + sections.get("required-associated-types", ""))
    elif "#[non_exhaustive]" in start or "private fields" in declaration:
        yield start
        fields = re.findall(r'<span id="structfield[^>]*>.*?<code>(.*?)</code>', sections.get("fields", ""), re.DOTALL)
        yield from (f"field {plain(it)}" for it in fields)
        for variant in re.split(r'(?=<section id="variant\.)', sections.get("variants", ""))[1:]:
            inner = map(plain, re.findall(r'<span id="variant\.\w+\.field[^>]*>.*?<code>(.*?)</code>', variant, re.DOTALL))
            name = headers(variant)[0]
            yield f"variant {name}"
            yield from (f"variant {name.split()[-1]}, field {it}" for it in inner if not it[0].isdigit())
    else:
        yield re.sub(r"\b[a-z_]\w*: ", "", declaration) if "pub fn " in start else declaration
    yield from headers(sections.get("implementations", ""))
    for it in headers(sections.get("trait-implementations", "")):
        if it.startswith(("impl", "type ")) and not re.search(r"Structural|TrivialClone| Drop for", it):
            yield it
    for it in headers(sections.get("synthetic-implementations", "")):
        if re.search(r" (Send|Sync) for", it):
            yield it.partition(" where")[0]


def list_rust(folder: Path) -> Iterator[str]:
    for link, path in re.findall(r'<li><a href="([\w/]+\.\w+\.html)">([\w:]+)</a>', (folder / "all.html").read_text()):
        page = (folder / link).read_text()
        traits = []
        for line in rust_item(page):
            simple = re.fullmatch(rf"impl(?:<'de>)? (.+) for {path.split(':')[-1]}", line)
            if simple:
                traits.append(simple[1])
            elif not re.fullmatch(r"impl \w+", line):
                yield f"{path}: {line}"
        if traits:
            yield f"{path}: implements {' + '.join(sorted(traits))}"


def promises(listing: Path) -> set[str]:
    """The lines, with a list of traits taken apart, and without what no program can notice."""
    found = set()
    for line in PRIVATE.sub("", listing.read_text()).replace(' wire:""', "").splitlines():
        start, between, traits = line.partition(": implements ")
        found |= {start + between + it for it in traits.split(" + ")}
    return found


def breaks(old: set[str], new: set[str]) -> Iterator[tuple[str, str]]:
    """What happened, and to which line."""
    before, now = ({it[1]: int(it[2]) for it in map(SIZE.fullmatch, lines) if it} for lines in (old, new))
    for line in sorted(old - new):
        size = SIZE.fullmatch(line)
        if not size or now.get(size[1], 0) < int(size[2]):
            yield "gone or changed", line
    for line in sorted(new - old):
        member = MEMBER.match(line)
        if member and int(member[2]) < before.get(member[1], 0):
            yield "inside the struct's earlier size", line


def name_of(line: str) -> str:
    """What a program calls the line's subject: `fleetcore_wait.cancel`, `Jobs.Scale` or `job::Group::task`."""
    if rust := re.fullmatch(r"([\w:]+): (.*)", line):
        member = re.match(r"(?:field|variant|type|(?:pub )?(?:const )?(?:unsafe )?fn|pub const) (?:#\S+ )?(\w+)", rust[2])
        return f"{rust[1]}::{member[1]}" if member and member[1] != rust[1].split(":")[-1] else rust[1]
    return str(re.findall(r"[\w.]+", line)[1])


def announced(changelog: Path, release: str) -> set[str]:
    """The names in code font of the changes since a release that have an upgrade step."""
    since, heading, _ = changelog.read_text().partition(f"\n## {release}\n")
    if not heading:
        sys.exit(f"{changelog} has no section for {release}")
    rows = re.findall(r"^\|([^|\n]*)\| *([^|\n]*?) *\|$", since, re.MULTILINE)
    changes = [change for change, step in rows if step and not re.match(r"None\b", step)]
    return {name for change in changes for name in re.findall(r"`([^`]+)`", change)}


def check(released: Path, present: Path, named: set[str]) -> None:
    old, new = promises(released), promises(present)
    broken = [(what, line) for what, line in breaks(old, new) if not line.startswith("soname ")]
    # The name of a type that is gone stands for its members too.
    gone = named & ({name_of(line) for line in old} - {name_of(line) for line in new})
    faults = [
        f"  `{name}` is {what}: {line}"
        for what, line in broken
        if (name := name_of(line)) not in named and re.sub(r"(\.|::)\w+$", "", name) not in gone
    ]
    for line in old:
        if line.startswith("soname "):
            soname = line.split()[1]
            if line in new and broken:
                faults.append(f"  programs load `{soname}` with no new build: raise ABI in packaging/install.mk")
            elif line not in new and soname not in named:
                faults.append(f"  `{soname}` is gone or changed")
    if faults:
        advice = "Undo it, or if users gain by it, name it in the changelog with an upgrade step."
        sys.exit("\n".join([f"{released}: this BREAKS programs that were written for the release", *faults, advice]))


def main() -> None:
    match sys.argv[1:]:
        case ["c", header, library]:
            print(*sorted(set(list_c(Path(header), Path(library)))), sep="\n")
        case ["rust", folder]:
            print(*sorted(set(list_rust(Path(folder)))), sep="\n")
        case ["check", released, present, changelog, version]:
            check(Path(released), Path(present), announced(Path(changelog), version))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
