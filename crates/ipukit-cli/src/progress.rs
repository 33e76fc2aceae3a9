//! A spinner that names the current phase, once a command has run for a second on a terminal.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tracing::field::Field;
use tracing::span::Id;
use tracing::{Event, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

/// Quick commands finish before anything is drawn.
const DELAY: Duration = Duration::from_secs(1);
const FRAME: Duration = Duration::from_millis(100);

/// As a [`Layer`], it follows the `tracing` spans of the libraries.
#[derive(Clone)]
pub(crate) struct Progress(ProgressBar);

impl Progress {
    pub(crate) fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {prefix} {wide_msg}");
        let bar = ProgressBar::hidden().with_style(style.expect("the template is valid"));
        if std::io::stderr().is_terminal() {
            let bar = bar.clone();
            std::thread::spawn(move || {
                std::thread::sleep(DELAY);
                bar.set_draw_target(ProgressDrawTarget::stderr());
                while !bar.is_finished() {
                    bar.tick();
                    std::thread::sleep(FRAME);
                }
            });
        }
        Self(bar)
    }

    /// Shows how far the current phase has come.
    pub(crate) fn set_detail(&self, detail: String) {
        self.0.set_message(detail);
    }

    /// Writes to standard error without tearing the spinner's line.
    pub(crate) fn print_above(&self, text: &str) {
        // With standard error closed there is nobody to tell.
        let _ = self
            .0
            .suspend(|| std::io::stderr().write_all(text.as_bytes()));
    }

    /// Removes the spinner for good.
    pub(crate) fn clear(&self) {
        self.0.finish_and_clear();
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Progress {
    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        if let Some(span) = context.span(id) {
            self.0.set_prefix(span.name());
        }
    }

    /// An event's `progress` field says how far its phase has come.
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            if field.name() == "progress" {
                self.set_detail(format!("{value:?}"));
            }
        });
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        let parent = context.span(id).and_then(|span| span.parent());
        self.0.set_prefix(parent.map_or("", |span| span.name()));
    }
}
