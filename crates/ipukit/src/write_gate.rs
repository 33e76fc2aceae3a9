//! Lets a signal handler end the process between file writes, never during one.

use std::sync::{Arc, PoisonError, RwLock};

/// A gate that file writes pass through. Clones share the gate.
///
/// Files are written under a temporary name and then renamed, so a process that ends midway
/// leaves that temporary behind. A Ctrl-C handler avoids this with [`WriteGate::close_and`].
#[derive(Clone, Debug, Default)]
pub struct WriteGate(Arc<RwLock<()>>);

impl WriteGate {
    /// Runs `write`, waiting first if the gate is closed. Calls must not be nested.
    pub fn pass<T>(&self, write: impl FnOnce() -> T) -> T {
        let _open = self.0.read().unwrap_or_else(PoisonError::into_inner);
        write()
    }

    /// Waits for the writes under way, then runs `action` while no other can start.
    pub fn close_and<T>(&self, action: impl FnOnce() -> T) -> T {
        let _closed = self.0.write().unwrap_or_else(PoisonError::into_inner);
        action()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[test]
    fn closing_waits_for_the_write_under_way() {
        let (gate, finished) = (WriteGate::default(), AtomicBool::new(false));
        let (started, has_started) = mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                gate.pass(|| {
                    started.send(()).unwrap();
                    std::thread::sleep(Duration::from_millis(50));
                    finished.store(true, Ordering::SeqCst);
                });
            });
            has_started.recv().unwrap();
            assert!(gate.close_and(|| finished.load(Ordering::SeqCst)));
        });
    }
}
