//! Imports point one way, and decisions stay free of threads, clocks and I/O.

use std::path::{Path, PathBuf};

/// A module may import from earlier layers only. Those before `os` decide.
const LAYERS: [&[&str]; 12] = [
    &["model"],
    &["jobspec"],
    &["store"],
    &["ports"],
    &["control"],
    &["fit", "manifests"],
    &["provisioner", "scheduler", "rollout", "applications", "bootstrap", "dispatch", "strays", "collector"],
    &["os"],
    &["engine"],
    &["providers"],
    &["config"],
    &["ffi"],
];

/// All that a decision may use of `std` and of the dependencies.
const PURE: &str = "
    std::array std::borrow std::cell std::cmp std::convert std::error std::f64 std::fmt std::hash::Hash
    std::hash::Hasher std::hint std::iter std::mem std::ops std::ptr::eq std::rc std::result std::slice std::str std::vec
    std::collections::BTreeMap std::collections::BTreeSet std::collections::BinaryHeap
    std::collections::VecDeque std::collections::btree_map
    std::io::Error std::net::IpAddr std::sync::Arc std::time::Duration
    base64 crc32fast fastrand::Rng granit_parser hcl_edit k8s_openapi md5 regex ring::digest rustc_hash
    serde serde_ignored serde_json serde_path_to_error sha1 sha2 smallvec strsim thiserror";

const EXCEPTIONS: [(&str, &str); 5] = [
    // Scoring on the engine's own pool.
    ("fit", "rayon crossbeam::atomic"),
    // A writer that only counts.
    ("model/size.rs", "std::io"),
    // A conversion.
    ("model/time.rs", "std::time::SystemTime"),
    // Their order is random, and these files only look things up.
    ("manifests/yaml.rs", "std::collections::HashMap std::collections::HashSet"),
    ("store/export.rs", "std::collections::HashMap std::collections::HashSet"),
];

/// Ways to reach code that no path shows.
const DETOURS: [&str; 6] =
    ["extern crate", "# [ path", "include !", "macro_export", "macro_use", "mod tests"];
/// What is impure, and needs no import.
const EFFECTS: [&str; 3] = [":: now (", ". elapsed (", "thread_local"];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The length of the comment, string or character that `code` begins with, if it does.
fn prose(code: &str) -> Option<usize> {
    let through = |from: usize, end: &str| code[from..].find(end).map(|at| from + at + end.len());
    let raw = code.trim_start_matches(['b', 'c']).strip_prefix('r');
    let raw = raw.filter(|rest| rest.trim_start_matches('#').starts_with('"'));
    if let Some((hashes, text)) = raw.and_then(|rest| rest.split_once('"')) {
        return through(code.len() - text.len(), &format!("\"{hashes}"));
    }
    match code.chars().take(3).collect::<Vec<_>>()[..] {
        ['/', '/', ..] => through(2, "\n").or(Some(code.len())),
        ['/', '*', ..] => through(2, "*/"),
        ['\'', '\\', _] => through(3, "'"),
        ['\'', character, '\''] => Some(character.len_utf8() + 2),
        ['"', ..] => {
            let mut is_escaped = false;
            let ends = |it| {
                let is_end = it == '"' && !is_escaped;
                is_escaped = it == '\\' && !is_escaped;
                is_end
            };
            code[1..].find(ends).map(|at| at + 2)
        }
        _ => None,
    }
}

/// Words and punctuation. A string counts only if it is a path, as in serde's attributes.
fn tokens(mut code: &str) -> Vec<&str> {
    let mut found = Vec::new();
    while let Some(first) = code.chars().next() {
        let (taken, rest) = code.split_at(match prose(code) {
            Some(length) => length,
            None if is_word(first) => code.find(|it| !is_word(it)).unwrap_or(code.len()),
            None if code.starts_with("::") => 2,
            None => first.len_utf8(),
        });
        if taken.starts_with("\"crate::") || taken.starts_with("\"super::") {
            found.extend(tokens(taken.trim_matches('"')));
        } else if prose(code).is_none() && !first.is_whitespace() {
            found.push(taken);
        }
        code = rest;
    }
    found
}

/// Leaves out each item that only tests compile.
fn product<'a>(mut tokens: &[&'a str]) -> Vec<&'a str> {
    let mut kept = Vec::new();
    while let [first, rest @ ..] = tokens {
        let Some(item) = tokens.strip_prefix(&["#", "[", "cfg", "(", "test", ")", "]"]) else {
            kept.push(*first);
            tokens = rest;
            continue;
        };
        let mut depth = 0;
        let end = item.iter().position(|token| {
            depth += i32::from(["{", "(", "["].contains(token)) - i32::from(["}", ")", "]"].contains(token));
            depth <= 0 && [";", ",", "}"].contains(token)
        });
        tokens = &item[end.unwrap() + 1..];
    }
    kept
}

/// Takes one path from `tokens`, or a `use`'s tree of them.
fn take_tree<'a>(tokens: &mut &[&'a str], mut path: Vec<&'a str>, paths: &mut Vec<Vec<&'a str>>) {
    loop {
        match **tokens {
            ["::", ref rest @ ..] => *tokens = rest,
            ["{", ..] => {
                while let ["{" | ",", rest @ ..] = *tokens {
                    *tokens = rest;
                    if rest[0] != "}" {
                        take_tree(tokens, path.clone(), paths);
                    }
                    *tokens = &tokens[if tokens[0] == "as" { 2 } else { 0 }..];
                }
                *tokens = &tokens[1..];
                return;
            }
            [name, ref rest @ ..] if name == "*" || name.starts_with(is_word) => {
                path.extend((name != "self").then_some(name));
                *tokens = rest;
                if rest.first() != Some(&"::") {
                    return paths.push(path);
                }
            }
            _ => return paths.push(path),
        }
    }
}

/// Every path that is imported or written out, as it would be from the file's own module.
fn paths<'a>(mut tokens: &[&'a str]) -> Vec<Vec<&'a str>> {
    let mut paths = Vec::new();
    // Of each open brace, whether it is a module's.
    let mut braces = Vec::new();
    while let [first, rest @ ..] = tokens {
        let known = paths.len();
        match (*first, rest) {
            ("use", _) => {
                tokens = rest;
                take_tree(&mut tokens, Vec::new(), &mut paths);
            }
            (name, ["::", ..]) if name.starts_with(is_word) => take_tree(&mut tokens, Vec::new(), &mut paths),
            ("mod", [_, "{", inside @ ..]) => {
                braces.push(true);
                tokens = inside;
            }
            _ => {
                braces.extend((*first == "{").then_some(false));
                braces.pop_if(|_| *first == "}");
                tokens = rest;
            }
        }
        for path in &mut paths[known..] {
            let modules = braces.iter().filter(|is_module| **is_module).count();
            path.drain(..path.iter().take(modules).take_while(|it| **it == "super").count());
        }
    }
    paths
}

/// The top module that `path` leads to, from the module at `place`.
fn destination<'a>(place: &[&str], path: &[&'a str]) -> Option<&'a str> {
    let climbs = path.iter().take_while(|it| **it == "super").count();
    let from_root = path.strip_prefix(&["crate"]).or((climbs >= place.len()).then(|| &path[climbs..]))?;
    Some(match from_root.first() {
        Some(name) if layer(name).is_some() => name,
        // The root itself holds every module, and its other names go up to the engine's.
        None | Some(&"*") => "ffi",
        Some(_) => "engine",
    })
}

fn is_outside(name: &str) -> bool {
    let dependencies = include_str!("../../Cargo.toml").split("\n[dependencies]\n").nth(1).unwrap();
    let mut names = dependencies.split("\n[").next().unwrap().lines().filter_map(|it| it.split_once(" = "));
    name == "std" || names.any(|(it, _)| it.replace('-', "_") == name)
}

/// What `file`, named from `src`, uses and may not.
fn faults(file: &str, code: &str) -> Vec<String> {
    let place: Vec<_> = file.trim_end_matches(".rs").trim_end_matches("/mod").split('/').collect();
    let own = layer(place[0]).unwrap_or_else(|| panic!("{} has no layer", place[0]));
    let decides = Some(own) < layer("os");
    let tokens = product(&tokens(code));
    let excepted = EXCEPTIONS.iter().filter(|(within, _)| Path::new(file).starts_with(within));
    let pure: Vec<_> = excepted.map(|(_, it)| *it).chain([PURE]).flat_map(str::split_whitespace).collect();

    let is_wrong = |path: &Vec<&str>| match destination(&place, path) {
        Some(other) => other != place[0] && layer(other) >= Some(own),
        None => {
            let is_pure = |it: &&str| path.starts_with(&Vec::from_iter(it.split("::")));
            decides && path.first().is_some_and(|it| is_outside(it)) && !pure.iter().any(is_pure)
        }
    };
    let text = format!(" {} ", tokens.join(" "));
    let spellings = DETOURS.iter().chain(EFFECTS.iter().filter(|_| decides));
    let spelt = spellings.filter(|it| text.contains(&format!(" {it} "))).map(|it| it.to_string());
    paths(&tokens).into_iter().filter(is_wrong).map(|path| path.join("::")).chain(spelt).collect()
}

/// The Rust files under `path`, but for those of modules called `tests`.
fn sources(path: PathBuf) -> Vec<PathBuf> {
    if path.file_stem().is_some_and(|name| name == "tests") {
        Vec::new()
    } else if path.is_dir() {
        path.read_dir().unwrap().flat_map(|entry| sources(entry.unwrap().path())).collect()
    } else {
        Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then_some(path.clone()))
    }
}

#[test]
fn modules_import_only_from_above_and_decisions_are_pure() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = Vec::new();
    for path in sources(root.clone()).into_iter().filter(|path| *path != root.join("lib.rs")) {
        let file = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let code = std::fs::read_to_string(&path).unwrap();
        found.extend(faults(file, &code).into_iter().map(|name| format!("{file} uses {name}")));
    }
    assert!(found.is_empty(), "{found:#?}");
    for name in LAYERS.concat().into_iter().chain(EXCEPTIONS.map(|(within, _)| within)) {
        assert!(root.join(name).exists() || root.join(name).with_extension("rs").exists(), "{name} is gone");
    }
}

#[test]
fn every_way_to_import_is_seen() {
    for (file, code, wrong) in [
        ("store/table.rs", "use crate::engine::Engine;", "crate::engine::Engine"),
        ("store/table.rs", "use crate::{model::{Job as J, id}, ports::{self}};", "crate::ports"),
        ("store/table.rs", "use {crate::model, crate::ports::*,};", "crate::ports::*"),
        ("store/table.rs", "use super::super::ports::Call;", "super::super::ports::Call"),
        ("store/mod.rs", "use super::ports;", "super::ports"),
        ("store/mod.rs", "mod a { use super::{os, super::fit}; }", "super::fit"),
        ("store/mod.rs", "mod a { fn f() {} } use super::fit;", "super::fit"),
        ("dispatch.rs", "use self::super::collector;", "super::collector"),
        ("store/table.rs", "fn f() -> crate::Engine {}", "crate::Engine"),
        ("providers/mod.rs", "use crate::*;", "crate::*"),
        ("providers/mod.rs", "use crate as root;", "crate"),
        ("store/table.rs", "macro_rules! m { () => { $crate::os::spawn::<u8>() } }", "crate::os::spawn"),
        ("store/table.rs", "#[serde(with = \"crate::config::json\")]", "crate::config::json"),
        ("store/table.rs", "#[cfg(test)]\nmod tests { fn f() {} }\nuse crate::fit;", "crate::fit"),
        ("store/table.rs", "f('\"', '\\'', \"\\\"//\", r#\"\"\"#, crate::fit::F)", "crate::fit::F"),
        ("store/table.rs", "extern crate self as root;", "extern crate"),
        ("store/table.rs", "#[path = \"../os/mod.rs\"] mod os;", "# [ path"),
        ("store/table.rs", "mod tests;", "mod tests"),
        ("store/table.rs", "use std::{fmt, fs};", "std::fs"),
        ("store/table.rs", "use ::std::sync::{Arc, Mutex};", "std::sync::Mutex"),
        ("store/table.rs", "use std::collections::HashMap;", "std::collections::HashMap"),
        ("store/table.rs", "use rayon::prelude::*;", "rayon::prelude::*"),
        ("fit/mod.rs", "rayon::join(a, b); getrandom::u64()", "getrandom::u64"),
        ("model/time.rs", "SystemTime::now()", ":: now ("),
    ] {
        assert_eq!(faults(file, code), [wrong], "{code}");
    }
    let harmless = "// crate::ffi\nuse super::indexes; #[cfg(test)] use std::fs; f(\"std::fs\");";
    assert_eq!(faults("store/table.rs", harmless), [""; 0]);
}
