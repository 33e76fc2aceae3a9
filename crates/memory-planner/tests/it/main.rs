//! Tests of the public API.

mod check;
mod pack;
mod size;
mod split;
mod table;
