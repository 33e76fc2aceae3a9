//! Real processes that race, die or run out of space.
//!
//! Each child is this test binary again, running one of the ignored tests at the end.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use profile_cache::{Cache, EngineOptions, Entry, Lookup, Profile};

use crate::support::{Sandbox, entry, expect_miss, key, warnings_of};

const SANDBOX_VARIABLE: &str = "PROFILE_CACHE_TEST_SANDBOX";
const RACERS: usize = 16;
const ROUNDS: usize = 20;

/// Large enough that writing takes a while. Every byte tells which generation it is.
fn generation(number: u8) -> Entry {
    let profile = Profile::new(vec![number; 50_000], Some(vec![number; 5_000].into()));
    Entry::new(vec![number; 500_000]).with_profile(profile)
}

#[track_caller]
fn assert_whole(entry: &Entry) {
    assert!(*entry == generation(entry.executable()[0]), "a torn entry");
}

/// A child process, killed when dropped.
struct Worker(Child);

impl Worker {
    fn spawn(sandbox: &Sandbox, test: &str) -> Self {
        Self::spawn_with(
            Command::new(std::env::current_exe().unwrap()),
            sandbox,
            test,
        )
    }

    fn spawn_with(mut command: Command, sandbox: &Sandbox, test: &str) -> Self {
        command
            .args(["--ignored", "--nocapture", "--exact"])
            .arg(format!("processes::{test}"))
            .env(SANDBOX_VARIABLE, sandbox.path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        Self(command.spawn().unwrap())
    }

    /// Also fails if the child's name matched no test.
    fn wait_until_ready(&mut self) {
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with("ready")));
    }

    /// Closes the child's input, which is its signal to go on.
    fn release(&mut self) {
        self.0.stdin.take();
    }

    fn expect_success(mut self) {
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Starts racers at the same moment while another process prunes. Gives how often they compiled.
fn race(racer: &str, pruner: &str) -> u64 {
    let sandbox = Sandbox::new();
    let mut pruner = Worker::spawn(&sandbox, pruner);
    pruner.wait_until_ready();
    let mut racers: Vec<_> = (0..RACERS)
        .map(|_| Worker::spawn(&sandbox, racer))
        .collect();
    racers.iter_mut().for_each(Worker::wait_until_ready);
    racers.iter_mut().for_each(Worker::release);
    racers.into_iter().for_each(Worker::expect_success);
    pruner.release();
    pruner.expect_success();
    assert!(sandbox.cache.remove_damaged().unwrap().removed.is_empty());
    fs::metadata(sandbox.path("compilations")).unwrap().len()
}

#[test]
fn of_16_racers_one_compiles_while_another_process_prunes_with_room_to_spare() {
    assert_eq!(race("child_racer", "child_pruning_with_room"), 1);
}

#[test]
fn sixteen_racers_get_no_wrong_hit_while_another_process_prunes_everything() {
    assert!(race("child_racer", "child_pruning_everything") >= 1);
}

#[test]
fn a_writer_killed_at_200_random_moments_leaves_a_whole_entry_or_none() {
    let sandbox = Sandbox::new();
    let mut rng = fastrand::Rng::with_seed(1);
    // Spread the kills over a few writes, however fast this machine is.
    let start = Instant::now();
    sandbox.cache.put(&key("a"), &generation(0)).unwrap();
    let window = (start.elapsed() * 3).clamp(Duration::from_millis(1), Duration::from_millis(20));
    let (mut hits, mut interrupted_writes) = (0, 0);
    for _ in 0..200 {
        let mut writer = Worker::spawn(&sandbox, "child_writing_for_ever");
        writer.wait_until_ready();
        thread::sleep(window.mul_f64(rng.f64()));
        drop(writer);

        let found = sandbox.cache.get(&key("a"));
        found.iter().for_each(assert_whole);
        assert_eq!(found.is_some(), sandbox.entry_path(&key("a")).exists());
        hits += usize::from(found.is_some());
        let files = sandbox.files_in("cache");
        interrupted_writes += usize::from(files.iter().any(|name| name.ends_with(".tmp")));
        // Half of the next writers start from nothing, and half from what this one left.
        if rng.bool() {
            sandbox.cache.prune(0).unwrap();
            assert!(sandbox.files_in("cache").is_empty());
        }
    }
    assert!(hits > 0 && interrupted_writes > 0, "the kills missed");
}

#[test]
fn a_waiter_takes_over_when_the_compiling_process_dies() {
    let sandbox = Sandbox::new();
    let mut holder = Worker::spawn(&sandbox, "child_holding_the_key");
    holder.wait_until_ready();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| expect_miss(&sandbox.cache, &key("a")).store(&entry("a")));
        thread::sleep(Duration::from_millis(100));
        assert!(!waiter.is_finished());
        drop(holder);
    });
    assert_eq!(sandbox.cache.get(&key("a")), Some(entry("a")));
}

#[cfg(unix)]
#[test]
fn a_write_that_runs_out_of_room_warns_and_keeps_the_old_entry() {
    let sandbox = Sandbox::new();
    sandbox.put("a");
    let before = sandbox.files_in("cache");
    // A limit on file size fails a write partway, as a full disk does, and needs no privileges.
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap "" XFSZ; ulimit -f 64; exec "$0" "$@""#]);
    limited.arg(std::env::current_exe().unwrap());
    let mut writer = Worker::spawn_with(limited, &sandbox, "child_out_of_room");
    writer.wait_until_ready();
    writer.expect_success();
    assert_eq!(sandbox.files_in("cache"), before);
    assert_eq!(sandbox.cache.get(&key("a")), Some(entry("a")));
}

#[test]
fn the_environment_supplies_the_cache_and_overrides_the_engine_options() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.envs([
        ("POPXL_CACHE_DIR", "xl"),
        ("POPART_CACHE_DIR", "art"),
        ("IPUKIT_READ_ONLY_CACHE_DIRS", "shared"),
        ("POPLAR_ENGINE_OPTIONS", r#"{"autoReport.all": "true"}"#),
    ]);
    let sandbox = Sandbox::new();
    let mut child = Worker::spawn_with(command, &sandbox, "child_reading_the_environment");
    child.wait_until_ready();
    child.expect_success();
}

/// Runs `role` on the parent's sandbox. Does nothing under a plain `cargo test -- --ignored`.
fn as_child(role: impl FnOnce(Cache, PathBuf)) {
    if let Some(root) = std::env::var_os(SANDBOX_VARIABLE).map(PathBuf::from) {
        role(Cache::new(root.join("cache")), root);
    }
}

fn signal_ready() {
    println!("ready");
}

fn wait_for_release() {
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

fn repeat_until_released(mut action: impl FnMut()) {
    let release = thread::spawn(wait_for_release);
    signal_ready();
    while !release.is_finished() {
        action();
    }
}

#[test]
#[ignore = "a child process of another test"]
fn child_racer() {
    as_child(|cache, root| {
        let compile = || {
            // Creating this marker fails if two processes ever compile at once.
            File::create_new(root.join("compiling")).unwrap();
            let mut options = File::options();
            let log = options.append(true).create(true);
            let mut log = log.open(root.join("compilations")).unwrap();
            log.write_all(b".").unwrap();
            thread::sleep(Duration::from_millis(5));
            fs::remove_file(root.join("compiling")).unwrap();
            generation(fastrand::u8(..))
        };
        signal_ready();
        wait_for_release();
        let warnings = warnings_of(|| {
            for _ in 0..ROUNDS {
                match cache.lookup(&key("a"), Some) {
                    Lookup::Hit(entry) => assert_whole(&entry),
                    Lookup::Miss(reservation) => reservation.store(&compile()),
                }
            }
        });
        // A busy machine can make a racer wait long enough to say so.
        let only_waiting = warnings.lines().all(|line| line.contains("waiting"));
        assert!(only_waiting, "{warnings}");
    });
}

#[test]
#[ignore = "a child process of another test"]
fn child_pruning_with_room() {
    as_child(|cache, _| repeat_until_released(|| drop(cache.prune(1 << 20).unwrap())));
}

#[test]
#[ignore = "a child process of another test"]
fn child_pruning_everything() {
    as_child(|cache, _| repeat_until_released(|| drop(cache.prune(0).unwrap())));
}

#[test]
#[ignore = "a child process of another test"]
fn child_writing_for_ever() {
    as_child(|cache, _| {
        repeat_until_released(|| cache.put(&key("a"), &generation(fastrand::u8(..))).unwrap());
    });
}

#[test]
#[ignore = "a child process of another test"]
fn child_holding_the_key() {
    as_child(|cache, _| {
        let _reservation = expect_miss(&cache, &key("a"));
        signal_ready();
        wait_for_release();
    });
}

#[test]
#[ignore = "a child process of another test"]
fn child_out_of_room() {
    as_child(|cache, _| {
        let Lookup::Miss(reservation) = cache.lookup(&key("a"), |_| None::<()>) else {
            unreachable!("nothing is accepted");
        };
        let warnings = warnings_of(|| reservation.store(&generation(1)));
        assert!(warnings.contains("not cached: cannot write"), "{warnings}");
        signal_ready();
    });
}

#[test]
#[ignore = "a child process of another test"]
fn child_reading_the_environment() {
    as_child(|_, _| {
        let expected = Cache::new("xl").with_read_only("shared");
        let warnings = warnings_of(|| assert_eq!(Cache::from_env(None), Some(expected)));
        assert!(
            warnings.contains("overrides POPART_CACHE_DIR"),
            "{warnings}"
        );
        let program = EngineOptions::from_iter([("autoReport.all", "false")]);
        let options = program.overridden_by(&EngineOptions::from_env().unwrap());
        assert_eq!(options.get("autoReport.all"), Some("true"));
        signal_ready();
    });
}
