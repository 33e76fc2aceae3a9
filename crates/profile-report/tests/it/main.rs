//! Profiles, through the public API.

mod browser;
mod damage;
mod drawing;
mod plans;
mod poplar;
mod storage;
