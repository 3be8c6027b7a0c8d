//! Sees whether an engine opens any file that a patch has changed. Starting a program, mapping a library and importing a
//! module all do, in a container too.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::node::source::compiled_copies;

pub struct LoadWatch(OwnedFd);

impl LoadWatch {
    pub fn start(changed: &[PathBuf]) -> io::Result<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let files = changed.iter().flat_map(|path| compiled_copies(path).chain([path.clone()]));
        for path in files.filter(|path| path.exists()) {
            inotify::add_watch(&events, path, WatchFlags::OPEN | WatchFlags::ONESHOT | WatchFlags::DONT_FOLLOW)?;
        }
        Ok(Self(events))
    }

    pub fn has_seen_any(self) -> bool {
        let mut buffer = [std::mem::MaybeUninit::uninit(); 1024];
        let mut events = inotify::Reader::new(self.0, &mut buffer);
        std::iter::from_fn(|| events.next().ok().map(|event| event.events())).any(|it| it.contains(ReadFlags::OPEN))
    }
}
