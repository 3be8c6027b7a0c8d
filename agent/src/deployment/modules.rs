//! Keeps the modules that a Python package compiles into its own folder, which a container would lose with each boot.

use std::fs;
use std::io;
use std::path::Path;

use warmlap_core::base::digest::Digest;
use warmlap_core::base::shell::is_variable_name;
use warmlap_core::launch::Launch;

use super::container::mounts;
use super::folders::Folders;
use crate::node::caches::CacheSet;
use crate::node::env::Env;

/// Takes the engine's program and `PACKAGE/FOLDER`. Prints that folder and its modules, or nothing without the package.
const LIST_MODULES: &str = r#"
case $1 in /*) PATH=${1%/*}:$PATH ;; esac
find='import importlib.util, sys; print(*importlib.util.find_spec(sys.argv[1]).submodule_search_locations)'
folder=$(python3 -c "$find" "${2%%/*}" 2>/dev/null)/${2#*/} || exit 0
for it in "$folder" "$folder"/*.so; do [ ! -e "$it" ] || echo "$it"; done
"#;

/// With one of these, the engine may find another copy of the package than the image's.
const SEARCH_PATHS: [&str; 2] = ["PATH", "PYTHONPATH"];

impl Folders<'_> {
    /// Folders of the set, by the variable that names each. They start with links to the modules that the image has.
    pub async fn module_folders(&self, set: &CacheSet, launch: &Launch) -> io::Result<Env> {
        let Some((local, container)) = self.passing_container().zip(launch.container.as_ref()) else {
            return Ok(Env::new());
        };
        let (mounted, mut moved) = (mounts(self.host, container), Env::new());
        let is_given = |name: &str| launch.env.contains_key(name) || self.inherited.contains_key(name);
        for (name, place) in self.engine.package_caches.iter().filter(|(name, _)| is_variable_name(name)) {
            if is_given(name) || local.image.env.contains_key(name) || SEARCH_PATHS.into_iter().any(is_given) {
                continue;
            }
            let note = set.root.join(name).with_extension("listed");
            if !note.exists() {
                let argv = ["sh", "-c", LIST_MODULES, "sh", &launch.argv[0], place];
                match local.run_briefly(self.host, &[], &argv).await {
                    Ok(listed) => warmlap_disk::write(&note, &listed, warmlap_disk::Survives::PowerCut)?,
                    Err(error) => {
                        tracing::warn!("cannot list the image's {place}, so it is not kept between boots: {error}")
                    }
                }
            }
            let listed = fs::read_to_string(note).unwrap_or_default();
            let mut paths = listed.lines().map(Path::new);
            let targets = || mounted.iter().filter_map(|mount| mount.split(':').nth(1)).map(Path::new);
            if paths.next().is_none_or(|own| targets().any(|to| to.starts_with(own) || own.starts_with(to))) {
                continue;
            }
            // Any variable or mounted source may change what is compiled, and the package would not notice.
            let key = Digest::of(&(&launch.env, self.inherited, &mounted));
            let folder = self.create(set.root.join(name).join(key.short()))?;
            for module in paths {
                match std::os::unix::fs::symlink(
                    module,
                    Path::new(&folder).join(module.file_name().unwrap_or_default()),
                ) {
                    Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                    _ => {}
                }
            }
            moved.insert(name.clone(), folder);
        }
        Ok(moved)
    }
}
