//! A private copy of the test double, and its controls.

use std::ffi::{CString, c_char};
use std::path::PathBuf;
use std::sync::OnceLock;

use device_core::DeviceManager;
use ipu_hw_provider::HardwareProvider;
use libloading::Library;
use tempfile::TempDir;

use crate::compile::build_double;

pub(crate) const OK: u32 = 0;
pub(crate) const FAILED: u32 = 1;
pub(crate) const BUFFER_TOO_SMALL: u32 = 2;

/// When dropped, it checks that no handle has leaked and that no IPU is still held.
pub(crate) struct Double {
    library: Library,
    path: PathBuf,
    _folder: TempDir,
}

impl Double {
    pub(crate) fn new() -> Self {
        static BUILT: OnceLock<Vec<u8>> = OnceLock::new();
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let path = folder.path().join("libdouble.so");
        let built = BUILT.get_or_init(|| {
            build_double(&path, &[]);
            std::fs::read(&path).unwrap()
        });
        std::fs::write(&path, built).unwrap();
        // SAFETY: the double has no initialisers.
        let library = unsafe { Library::new(&path) }.unwrap();
        Self {
            library,
            path,
            _folder: folder,
        }
    }

    pub(crate) fn manager(&self) -> DeviceManager {
        DeviceManager::new().with_provider(HardwareProvider::with_shim(&self.path))
    }

    /// After `calls_to_skip` more calls, one returns `status` and does nothing else.
    pub(crate) fn inject(&self, calls_to_skip: u32, status: u32, kind: u32, message: &[u8]) {
        let message = CString::new(message).unwrap();
        type Inject = unsafe extern "C" fn(u32, u32, u32, *const c_char);
        // SAFETY: this is its type in double.c, and it copies the message.
        unsafe {
            self.library.get::<Inject>("double_inject").unwrap()(
                calls_to_skip,
                status,
                kind,
                message.as_ptr(),
            )
        }
    }

    /// Every result of varying length now claims this length and status.
    pub(crate) fn misreport(&self, length: usize, status: u32) {
        // SAFETY: this is its type in double.c.
        unsafe {
            self.library
                .get::<extern "C" fn(usize, u32)>("double_misreport")
        }
        .unwrap()(length, status);
    }

    /// Another process takes or releases these IPUs, one bit for each.
    pub(crate) fn toggle_ipus(&self, ipus: u32) {
        // SAFETY: this is its type in double.c.
        unsafe { self.library.get::<extern "C" fn(u32)>("double_toggle_ipus") }.unwrap()(ipus);
    }

    pub(crate) fn lose_device_in_next_run(&self) {
        // SAFETY: this is its type in double.c.
        unsafe { self.library.get::<extern "C" fn()>("double_lose_device") }.unwrap()();
    }

    pub(crate) fn fault_is_pending(&self) -> bool {
        self.read("double_fault_is_pending") != 0
    }

    pub(crate) fn live_handles(&self) -> u32 {
        self.read("double_live_handles")
    }

    fn read(&self, getter: &str) -> u32 {
        // SAFETY: each getter in double.c has this type.
        unsafe { self.library.get::<extern "C" fn() -> u32>(getter) }.unwrap()()
    }
}

impl Drop for Double {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.live_handles(), 0, "handles have leaked");
            assert_eq!(self.read("double_held_ipus"), 0, "IPUs are still held");
        }
    }
}
