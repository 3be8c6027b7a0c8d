//! Backup and restore. A backup is a data folder of its own, and may be taken beside the server.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, ensure};
use warmlap_disk::{Draft, Survives, create_private_folder};

use crate::data_dir::DataDir;
use crate::store::Store;

/// The folder appears whole or not at all.
pub async fn backup(data: &DataDir, to: &Path) -> anyhow::Result<()> {
    let (store, to) = (Store::open_existing(data).await?, std::path::absolute(to)?);
    ensure!(!to.exists(), "{} exists; name a new folder", to.display());
    ensure!(
        !to.starts_with(std::path::absolute(data.path())?),
        "a backup cannot be inside the data folder; name a folder outside it"
    );
    let failed = || format!("cannot write a backup to {}", to.display());
    let parent = to.parent().with_context(failed)?;
    std::fs::create_dir_all(parent).with_context(failed)?;
    let draft = tempfile::tempdir_in(parent).with_context(failed)?;
    let copy = DataDir::create(&draft.path().join("backup"))?;
    // The database goes first, since files are written before the rows that name them.
    store.copy_to(&copy.database()).await.with_context(failed)?;
    copy.make_database_private()?;
    File::open(copy.database())?.sync_all()?;
    copy_files(data, &copy).and_then(|()| std::fs::rename(copy.path(), &to)).with_context(failed)
}

pub async fn restore(from: &Path, to: &Path) -> anyhow::Result<()> {
    let backup = DataDir::at(from);
    let fix = "name a folder that `warmlap backup` wrote";
    ensure!(backup.database().exists(), "{} is not a backup; {fix}", from.display());
    Store::check_copy(&backup.database()).await?;
    let data = DataDir::create(to)?;
    let _lock = data.lock()?;
    let is_taken = data.database().exists() || data.database().with_extension("db-wal").exists();
    ensure!(!is_taken, "{} already holds a database; move the folder away first", to.display());
    copy_files(&backup, &data)?;
    // The database goes last, so that a restore which was cut short can be run again.
    Ok(copy_file(&backup.database(), &data.database())?)
}

fn copy_files(from: &DataDir, to: &DataDir) -> io::Result<()> {
    [DataDir::key, DataDir::blobs, DataDir::sessions].iter().try_for_each(|part| copy_tree(&part(from), &part(to)))
}

/// What has gone since it was listed, such as an upload's draft, is left out.
fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let copied = if from.is_dir() {
        create_private_folder(to)?;
        std::fs::read_dir(from)?.flatten().try_for_each(|entry| copy_tree(&entry.path(), &to.join(entry.file_name())))
    } else {
        copy_file(from, to)
    };
    copied.or_else(|error| if from.exists() { Err(error) } else { Ok(()) })
}

/// The copy is private, whatever rights the original has, and appears whole.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let draft = Draft::new(to.parent().unwrap_or(to))?;
    io::copy(&mut File::open(from)?, &mut draft.file())?;
    draft.file().sync_all()?;
    draft.publish(to, Survives::Crash)
}
