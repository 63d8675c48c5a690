//! Pseudo-terminals on the box's `/dev/pts`, set up as an SSH client asks.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};
use rustix::pty::OpenptFlags;
use rustix::termios::{InputModes, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios, Winsize};

use crate::guest::poll::wait;
use crate::wire::{Size, Terminal};

/// Returns the master, the slave and the slave's path.
pub fn open(terminals: BorrowedFd, settings: &Terminal) -> io::Result<(OwnedFd, OwnedFd, String)> {
    let master = rustix::fs::openat(terminals, "ptmx", OFlags::RDWR | OFlags::NOCTTY, Mode::empty())?;
    rustix::pty::unlockpt(&master)?;
    let slave = slave_of(&master)?;
    let mut termios = rustix::termios::tcgetattr(&slave)?;
    settings.modes.iter().for_each(|&(opcode, value)| apply(&mut termios, opcode, value));
    rustix::termios::tcsetattr(&slave, OptionalActions::Now, &termios)?;
    resize(&master, settings.size)?;
    let path = rustix::pty::ptsname(&master, Vec::new())?.to_string_lossy().into_owned();
    Ok((master, slave, path))
}

fn slave_of(master: &OwnedFd) -> io::Result<OwnedFd> {
    Ok(rustix::pty::ioctl_tiocgptpeer(master, OpenptFlags::RDWR | OpenptFlags::NOCTTY)?)
}

pub fn resize(master: &OwnedFd, size: Size) -> io::Result<()> {
    let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
    Ok(rustix::termios::tcsetwinsize(master, size)?)
}

pub fn has_unread_input(master: &OwnedFd) -> bool {
    slave_of(master).is_ok_and(|slave| state(&slave).contains(PollFlags::IN))
}

/// Whether no process has the terminal open.
pub fn is_deserted(master: &OwnedFd) -> bool {
    state(master).contains(PollFlags::HUP)
}

fn state(fd: &OwnedFd) -> PollFlags {
    let mut fds = [PollFd::new(fd, PollFlags::IN)];
    let _ = wait(&mut fds, Some(Duration::ZERO));
    let [fd] = fds;
    fd.revents()
}

/// Sets one mode of RFC 4254, section 8. Those that a Linux pseudo-terminal lacks are passed over.
#[rustfmt::skip]
fn apply(termios: &mut Termios, opcode: u8, value: u32) {
    use {InputModes as I, LocalModes as L, OutputModes as O, SpecialCodeIndex as C};
    const CHARACTERS: [(u8, C); 15] = [
        (1, C::VINTR), (2, C::VQUIT), (3, C::VERASE), (4, C::VKILL), (5, C::VEOF), (6, C::VEOL), (7, C::VEOL2),
        (8, C::VSTART), (9, C::VSTOP), (10, C::VSUSP), (12, C::VREPRINT), (13, C::VWERASE), (14, C::VLNEXT),
        (16, C::VSWTC), (18, C::VDISCARD),
    ];
    const INPUT: [(u8, I); 13] = [
        (30, I::IGNPAR), (31, I::PARMRK), (32, I::INPCK), (33, I::ISTRIP), (34, I::INLCR), (35, I::IGNCR),
        (36, I::ICRNL), (37, I::IUCLC), (38, I::IXON), (39, I::IXANY), (40, I::IXOFF), (41, I::IMAXBEL), (42, I::IUTF8),
    ];
    const LOCAL: [(u8, L); 13] = [
        (50, L::ISIG), (51, L::ICANON), (52, L::XCASE), (53, L::ECHO), (54, L::ECHOE), (55, L::ECHOK), (56, L::ECHONL),
        (57, L::NOFLSH), (58, L::TOSTOP), (59, L::IEXTEN), (60, L::ECHOCTL), (61, L::ECHOKE), (62, L::PENDIN),
    ];
    const OUTPUT: [(u8, O); 6] =
        [(70, O::OPOST), (71, O::OLCUC), (72, O::ONLCR), (73, O::OCRNL), (74, O::ONOCR), (75, O::ONLRET)];
    fn find<T: Copy>(table: &[(u8, T)], opcode: u8) -> Option<T> {
        table.iter().find(|(known, _)| *known == opcode).map(|(_, mode)| *mode)
    }

    if let Some(index) = find(&CHARACTERS, opcode) {
        // SSH writes "none" as 255, and Linux as 0.
        termios.special_codes[index] = if value >= 255 { 0 } else { value as u8 };
    } else if let Some(flag) = find(&INPUT, opcode) {
        termios.input_modes.set(flag, value != 0);
    } else if let Some(flag) = find(&LOCAL, opcode) {
        termios.local_modes.set(flag, value != 0);
    } else if let Some(flag) = find(&OUTPUT, opcode) {
        termios.output_modes.set(flag, value != 0);
    } else if opcode == 129 && value != 0 {
        let _ = termios.set_speed(value);
    }
}
