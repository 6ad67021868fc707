//! Passes a signal on to a program that this process has started for the user.

use std::fs::File;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgrp, tcgetpgrp};

/// Sends a child the signal that this process has got, unless the terminal has sent it to both.
pub fn pass_signal(child: u32, number: i32) {
    let Ok(signal) = Signal::try_from(number) else { return };
    let is_in_front =
        File::open("/dev/tty").is_ok_and(|terminal| tcgetpgrp(terminal) == Ok(getpgrp()));
    if !(is_in_front && matches!(signal, Signal::SIGINT | Signal::SIGQUIT)) {
        // It fails only if the child has ended.
        let _ = kill(Pid::from_raw(child.cast_signed()), signal);
    }
}
