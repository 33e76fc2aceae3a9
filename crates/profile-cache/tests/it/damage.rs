//! However an entry's file is damaged, a lookup gives the stored entry or a miss.

use std::fs;
use std::path::Path;

use profile_cache::Damage;

use crate::support::{Sandbox, entry, expect_miss, key, warnings_of};

const HEADER_BYTES: usize = 48;

/// Stores entry `a` and gives its file's bytes.
fn stored_bytes(sandbox: &Sandbox) -> Vec<u8> {
    fs::read(sandbox.put("a")).unwrap()
}

/// Replaces the file of entry `a`, expects a miss, and gives the reason.
#[track_caller]
fn damage_of(sandbox: &Sandbox, bytes: &[u8]) -> Damage {
    overwrite(&sandbox.entry_path(&key("a")), bytes);
    assert_eq!(sandbox.cache.get(&key("a")), None);
    sandbox.cache.verify().unwrap().remove(0).damage.unwrap()
}

/// Removes first, because ext4 flushes a file that is truncated and rewritten, which is slow.
fn overwrite(path: &Path, bytes: &[u8]) {
    fs::remove_file(path).unwrap();
    fs::write(path, bytes).unwrap();
}

/// The manifest and the parts that follow it.
fn split(file: &[u8]) -> (&[u8], &[u8]) {
    let length = u64::from_le_bytes(file[8..16].try_into().unwrap());
    file[HEADER_BYTES..].split_at(length as usize)
}

/// A file with a correct header for any manifest.
fn assemble(manifest: &[u8], parts: &[u8]) -> Vec<u8> {
    let length = (manifest.len() as u64).to_le_bytes();
    let checksum = blake3::hash(manifest);
    [
        b"IPUKITC1",
        &length[..],
        checksum.as_bytes(),
        manifest,
        parts,
    ]
    .concat()
}

fn with_manifest_edit(file: &[u8], from: &str, to: &str) -> Vec<u8> {
    let (manifest, parts) = split(file);
    let manifest = str::from_utf8(manifest).unwrap();
    assert!(manifest.contains(from), "{manifest}");
    assemble(manifest.replacen(from, to, 1).as_bytes(), parts)
}

#[test]
fn truncation_at_every_length_is_a_miss() {
    let sandbox = Sandbox::new();
    let whole = stored_bytes(&sandbox);
    for length in 0..whole.len() {
        let damage = damage_of(&sandbox, &whole[..length]);
        assert!(matches!(damage, Damage::WrongLength { .. }), "{damage}");
    }
}

#[test]
fn every_flipped_bit_is_a_miss() {
    let sandbox = Sandbox::new();
    let whole = stored_bytes(&sandbox);
    for bit in 0..whole.len() * 8 {
        let mut bytes = whole.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let damage = damage_of(&sandbox, &bytes);
        assert!(!matches!(damage, Damage::Unreadable(_)), "{damage}");
    }
}

#[test]
fn appended_bytes_are_a_miss() {
    let sandbox = Sandbox::new();
    let longer = [stored_bytes(&sandbox), vec![0]].concat();
    let damage = damage_of(&sandbox, &longer);
    assert!(matches!(damage, Damage::WrongLength { .. }));
}

#[test]
fn an_entry_renamed_to_another_key_is_a_miss() {
    let sandbox = Sandbox::new();
    fs::rename(sandbox.put("b"), sandbox.entry_path(&key("a"))).unwrap();
    let bytes = fs::read(sandbox.entry_path(&key("a"))).unwrap();
    assert!(matches!(damage_of(&sandbox, &bytes), Damage::WrongKey));
}

#[test]
fn a_damaged_entry_warns_once_and_is_replaced() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.put("a"), "torn").unwrap();
    let warnings = warnings_of(|| expect_miss(&sandbox.cache, &key("a")).store(&entry("a")));
    assert_eq!(warnings.lines().count(), 1, "{warnings}");
    assert_eq!(sandbox.cache.get(&key("a")), Some(entry("a")));
}

#[test]
fn a_path_that_leaves_the_report_folder_is_a_miss_despite_right_checksums() {
    let sandbox = Sandbox::new();
    let whole = stored_bytes(&sandbox);
    for name in ["profile.pop", "debug.cbor"] {
        for path in [
            "../%",
            "/tmp/%",
            "a/../../%",
            r"..\\%",
            "a//%",
            "%/",
            "other",
            "",
        ] {
            let bytes = with_manifest_edit(&whole, name, &path.replace('%', name));
            let damage = damage_of(&sandbox, &bytes);
            assert!(matches!(damage, Damage::Malformed { .. }), "{path}");
        }
    }
}

#[test]
fn an_absurd_size_is_a_miss_despite_right_checksums() {
    let sandbox = Sandbox::new();
    let huge = format!(r#""size":{}"#, u64::MAX);
    let bytes = with_manifest_edit(&stored_bytes(&sandbox), r#""size":15"#, &huge);
    let damage = damage_of(&sandbox, &bytes);
    assert!(matches!(damage, Damage::WrongLength { .. }));
}

#[test]
fn fuzz_entry_file() {
    let sandbox = Sandbox::new();
    let whole = stored_bytes(&sandbox);
    fuzz_harness::fuzz(&[&whole], 2000, |bytes| {
        overwrite(&sandbox.entry_path(&key("a")), bytes);
        let expected = (bytes == whole).then(|| entry("a"));
        assert_eq!(sandbox.cache.get(&key("a")), expected);
    });
}

#[test]
fn fuzz_manifest_with_its_checksum_repaired() {
    let sandbox = Sandbox::new();
    let whole = stored_bytes(&sandbox);
    let nested = with_manifest_edit(&whole, "profile.pop", "x/y.z/profile.pop");
    let (manifest, parts) = split(&whole);
    fuzz_harness::fuzz(&[manifest, split(&nested).0], 2000, |manifest| {
        overwrite(&sandbox.entry_path(&key("a")), &assemble(manifest, parts));
        let found = sandbox.cache.get(&key("a"));
        let damage = sandbox.cache.verify().unwrap().remove(0).damage;
        assert_eq!(found.is_some(), damage.is_none());
        if let Some(found) = found {
            assert_eq!(found.executable(), entry("a").executable());
            let output = Sandbox::new();
            // A mutated name may be one that the file system refuses, which is only an error.
            let _ = output.cacher("engine").restore(&found);
            let written = output.files_in("");
            assert!(written.iter().all(|it| it.starts_with("reports/engine/")));
        }
    });
}
