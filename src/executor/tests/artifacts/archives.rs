//! Unpacking.

use std::io::Cursor;
use std::os::unix::fs::symlink;

use tar::EntryType::{self, Char, Directory, Fifo, GNULongName, Link, Regular, Symlink, XGlobalHeader};
use zip::write::SimpleFileOptions;

use super::*;

/// Each entry is a type, a name, and its contents or target. All have every bit of the mode set.
fn tar(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(kind, name, text) in entries {
        let mut header = tar::Header::new_gnu();
        let (target, contents) = if matches!(kind, Link | Symlink) { (text, "") } else { ("", text) };
        // The builder's own setters refuse the names that these tests are about.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o7777);
        header.set_size(contents.len() as u64);
        header.set_cksum();
        builder.append(&header, contents.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn zip(files: &[(&str, &str)], links: &[(&str, &str)]) -> Vec<u8> {
    let (mut writer, options) = (zip::ZipWriter::new(Cursor::new(Vec::new())), SimpleFileOptions::default());
    for (name, contents) in files {
        writer.start_file(name, options.unix_permissions(0o640)).unwrap();
        writer.write_all(contents.as_bytes()).unwrap();
    }
    for (name, target) in links {
        writer.add_symlink(name, target, options).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn bzip2(plain: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

/// `printf abc | xz`
const XZ: &str = "/Td6WFoAAATm1rRGAgAhARYAAAB0L+WjAQACYWJjAAAndicaSgnYLAABGwMLL7kQH7bzfQEAAAAABFla";
/// `printf abc >app; tar --format=ustar -cJ app`
const TAR_XZ: &str = "/Td6WFoAAATm1rRGAgAhARYAAAB0L+Wj4Cf/AF5dADCcLAG6cMNETBgPKWa+c9jHvj1xoIw7tF52EKllfVHA\
    gwwNhDqQlk8xJ3AxwdxtCyEBGQCi+tCExOSx6bQyMIEr358N/OGVfNeuFCGZhOF6D72OAuKPdVjkDGKeAAAA\
    AADPJR+ueIydFQABeoBQAAAASkUHE7HEZ/sCAAAAAARZWg==";

fn unpack(site: &Site, target: &str, body: impl Into<Vec<u8>>) -> Result<(), FetchError> {
    site.fetch(&Server::of(body).url(target), json!({}))
}

#[test]
fn every_kind_of_archive_is_unpacked_and_a_damaged_one_is_refused() {
    use base64::Engine;
    let decode = |text| base64::engine::general_purpose::STANDARD.decode(text).unwrap();
    let plain = tar(&[(Regular, "./app", "abc")]);
    for (target, body) in [
        ("/a.tar", plain.clone()),
        ("/a.tar.gz", gzip(&plain)),
        ("/a.tgz", [gzip(&plain[..100]), gzip(&plain[100..]), vec![0; 64]].concat()),
        ("/a.tar.bz2", bzip2(&plain)),
        ("/a?archive=txz", decode(TAR_XZ)),
        ("/a.zip", zip(&[("app", "abc")], &[])),
        ("/app.gz", gzip(b"abc")),
        ("/app.bz2", bzip2(b"abc")),
        ("/app.xz", decode(XZ)),
    ] {
        let site = Site::new();
        let cut = &body[..(body.len() / 4).min(500)];
        for wrong in [cut, b"<html>Please sign in</html>", b""] {
            assert_permanent(unpack(&site, target, wrong), "");
        }
        unpack(&site, target, body).unwrap();
        assert_eq!(
            (site.names("local"), site.text("local/app")),
            (vec!["app".into()], "abc".into()),
            "{target}"
        );
    }
    let mut flipped = gzip(&plain);
    *flipped.iter_mut().nth_back(5).unwrap() ^= 1;
    assert_permanent(unpack(&Site::new(), "/a.tgz", flipped), "checksum");
}

#[test]
fn a_tree_keeps_its_links_and_loses_its_special_bits_however_often_it_is_unpacked() {
    let site = Site::new();
    let body = tar(&[
        (XGlobalHeader, "pax_global_header", "13 comment=a\n"),
        (Directory, "./", ""),
        (Directory, "empty", ""),
        (Regular, "/lib/é 1", "abc"),
        (Symlink, "bin/soft", "../lib/é 1"),
        (Link, "bin/hard", "lib/é 1"),
    ]);
    for _ in 0..2 {
        unpack(&site, "/a.tar", body.clone()).unwrap();
        assert_eq!(site.names("local"), ["bin", "empty", "lib"]);
        assert_eq!([site.text("local/bin/soft"), site.text("local/bin/hard")], ["abc"; 2]);
        assert_eq!(["local/empty", "local/lib/é 1", "local/bin/hard"].map(|it| site.mode(it)), [0o755; 3]);
    }
    unpack(&site, "/a.zip", zip(&[("etc\\é", "abc")], &[("conf", "etc/é")])).unwrap();
    assert_eq!((site.text("local/conf"), site.mode("local/etc/é")), ("abc".into(), 0o640));
}

#[test]
fn no_entry_leads_outside_or_is_a_device() {
    for (entries, words) in [
        (&[(Regular, "../../other/a", "abc")][..], "leads outside"),
        (&[(Symlink, "a", "/")], "leads outside"),
        (&[(Symlink, "a/b", "../..")], "leads outside"),
        (&[(Symlink, "a/up", ".."), (Symlink, "b", "a/up/..")], "leads outside"),
        (&[(Symlink, "here", "."), (Symlink, "here/up", "..")], "under a link"),
        (&[(Link, "a", "../../other/a")], "leads outside"),
        (&[(Regular, "planted/a", "abc")], "under a link"),
        (&[(Char, "null", "")], "no file, directory or link"),
        (&[(Fifo, "pipe", "")], "no file, directory or link"),
    ] {
        let site = Site::new();
        symlink(site.path("../../outside"), site.path("local/planted")).unwrap();
        assert_permanent(unpack(&site, "/a.tar", tar(entries)), words);
    }
    for body in [zip(&[("..\\..\\other\\a", "abc")], &[]), zip(&[], &[("a", "..")])] {
        assert_permanent(unpack(&Site::new(), "/a.zip", body), "leads outside");
    }
}

#[test]
fn a_subdirectory_or_an_only_file_is_taken_from_an_archive() {
    let body =
        tar(&[(Regular, "app-1/bin/run", "abc"), (Regular, "app-1/doc/a", ""), (Regular, "LICENSE", "")]);
    let site = Site::new();
    assert_permanent(unpack(&site, "/a.tar//app", body.clone()), "nothing under \"app\"");
    unpack(&site, "/a.tar//a*-*/bin", body.clone()).unwrap();
    assert_eq!(site.names("local"), ["run"]);
    assert_permanent(unpack(&site, "/a.tar//*/*", body.clone()), "matches several");

    let as_file = |body| {
        site.fetch(&Server::of(body).url("/a.tar"), json!({"GetterMode": "file", "RelativeDest": "b/c"}))
    };
    assert_permanent(as_file(body), "exactly one file");
    assert_eq!(site.names("b"), [""; 0]);
    as_file(tar(&[(Directory, "x", ""), (Regular, "x/y", "abc")])).unwrap();
    assert_eq!(site.text("b/c"), "abc");
}

#[test]
fn an_archive_past_a_limit_is_refused() {
    let mut site = Site::new();
    let name = "a".repeat(1 << 20);
    let long = tar(&[(GNULongName, "././@LongLink", &name), (Regular, "a", "")]);
    assert_permanent(unpack(&site, "/a.tar", long), "headers are too large");

    site.limits = Limits { unpacked_bytes: 5000, entries: 3, ..LIMITS };
    let (large, half) = (&name[..5001], &name[..2500]);
    for (target, body, words) in [
        ("/a.gz", gzip(large.as_bytes()), "more than 5000 bytes"),
        ("/a.zip", zip(&[("a", large)], &[]), "more than 5000 bytes"),
        (
            "/a.zip",
            [half.as_bytes(), b"PK\x06\x06", &[0; 28], &40u64.to_le_bytes()].concat(),
            "more than 3 files",
        ),
        ("/a.tar//b", tar(&[(Regular, "a", large)]), "more than 5000 bytes"),
        ("/a.tar", tar(&[(Regular, "a", half), (Link, "b", "a")]), "more than 5000 bytes"),
        ("/a.tar", tar(&[(Directory, ".", ""); 4]), "more than 3 files"),
        ("/a.tar", tar(&[(Regular, "c/d/e/f", "")]), "more than 3 files"),
    ] {
        assert_permanent(unpack(&site, target, body), words);
    }
}
