//! Gives each boot tuning files of its own, so that none starts from what another has timed.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use warmlap_core::launch::{Dialect, Launch};

use super::folders::Folders;
use crate::node::caches::CacheSet;
use crate::node::env::Env;
use crate::node::files;
use crate::recorder::Recorder;

impl Folders<'_> {
    /// For a launch whose placeholders are filled in: each such file, by its variable. Its folder is `set`'s of that name.
    pub fn tuning_files(&self, set: &CacheSet, launch: &Launch, recorder: &mut Recorder) -> io::Result<Env> {
        let of_image = self.container.iter().flat_map(|container| container.image.env.clone());
        let (around, mut moved) = (of_image.chain(self.inherited.clone()).collect(), Env::new());
        for (name, path) in Dialect::new(self.engine).written_tunings(launch, &around) {
            let (folder, path) = (self.create(set.root.join(&name))?, Path::new(&path));
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            if launch.files.values().any(|own| path.starts_with(files::folder(self.host, own))) {
                self.copy_shipped(path, Path::new(&folder))?;
            } else {
                let why = "so that no boot reuses another's kernel autotuning; to use a finished tuning file, list it \
                           under `files`";
                recorder.warn(format!("each boot starts with an empty {name} in place of {}, {why}", path.display()));
            }
            moved.insert(name, format!("{folder}/{file}"));
        }
        Ok(moved)
    }

    /// Engines put a GPU's number into the name, at `%d` or before the ending.
    fn copy_shipped(&self, path: &Path, to: &Path) -> io::Result<()> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let start = stem.split("%d").next().unwrap_or_default();
        let beside = path.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        let shipped = beside.filter(|it| it.path().is_file() && it.file_name().to_string_lossy().starts_with(start));
        let copy = |file: fs::DirEntry| {
            let copy = to.join(file.file_name());
            // An image may run as any user.
            fs::copy(file.path(), &copy).and_then(|_| fs::set_permissions(copy, fs::Permissions::from_mode(0o666)))
        };
        let shipped = Vec::from_iter(shipped);
        // The job's user owns the folder, and could have left a link there.
        self.host.as_job(|| shipped.into_iter().try_for_each(copy).err()).map_or(Ok(()), Err)
    }
}
