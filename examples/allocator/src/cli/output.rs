//! Output files, which are written whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{self, Path, PathBuf};

use same_file::{Handle, is_same_file};
use tempfile::NamedTempFile;

use super::{Result, about};

/// A file that will be written after the replay.
pub struct Output<'a> {
    /// As the user gave it.
    name: &'a Path,
    /// With links followed. `None` for a device or a pipe, which cannot be replaced.
    file: Option<PathBuf>,
}

impl<'a> Output<'a> {
    /// Checks that `name` can be written, so that a wrong path does not waste a long run. It changes nothing.
    pub fn check(name: &'a Path) -> Result<Self> {
        let file = resolve(name).map_err(|error| about(name, error))?;
        let is_stdout = |file| {
            Handle::from_path(file).is_ok_and(|it| Handle::stdout().is_ok_and(|out| it == out))
        };
        if file.as_ref().is_some_and(is_stdout) {
            return Err(about(name, "the report goes to this file too; choose another").into());
        }
        Ok(Self { name, file })
    }

    /// Fails if writing it would replace `other`, which is `what`.
    pub fn must_not_be(&self, other: &Path, what: &str) -> Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        // Opening a pipe to compare it could wait for ever, or end it for its writer.
        let is_same = match other.metadata() {
            Ok(metadata) => metadata.is_file() && is_same_file(file, other).unwrap_or(false),
            Err(_) => resolve(other).is_ok_and(|other| other == self.file),
        };
        if is_same {
            return Err(about(
                self.name,
                format!("this is also {what}; choose another file"),
            )
            .into());
        }
        Ok(())
    }

    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let fill = |file: &File| {
            let mut file = BufWriter::new(file);
            write(&mut file).and_then(|()| file.flush())
        };
        let written = match &self.file {
            None => File::create(self.name).and_then(|file| fill(&file)),
            Some(file) => draft_of(file).and_then(|draft| {
                fill(draft.as_file())?;
                if let Ok(old) = file.metadata() {
                    draft.as_file().set_permissions(old.permissions())?;
                }
                Ok(draft.persist(file).map(drop)?)
            }),
        };
        Ok(written.map_err(|error| about(self.name, error))?)
    }
}

/// The ordinary file that `name` is or will be, once it is known that that can be replaced.
fn resolve(name: &Path) -> io::Result<Option<PathBuf>> {
    let file = match name.metadata() {
        Ok(it) if !it.is_file() && !it.is_dir() => return Ok(None),
        Ok(_) => File::options()
            .write(true)
            .open(name)
            .and_then(|_| name.canonicalize())?,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let name = path::absolute(name)?;
            let ends_in_a_name = !name.to_string_lossy().ends_with(path::is_separator);
            let (folder, file) = name
                .parent()
                .zip(name.file_name())
                .filter(|_| ends_in_a_name)
                .ok_or(error)?;
            match fs::read_link(&name) {
                Ok(target) => return resolve(&folder.join(target)),
                Err(_) => folder.canonicalize()?.join(file),
            }
        }
        Err(error) => return Err(error),
    };
    draft_of(&file).map(|_| Some(file))
}

/// A new file beside `file`, which is deleted unless it takes that one's place.
fn draft_of(file: &Path) -> io::Result<NamedTempFile> {
    let folder = file
        .parent()
        .expect("the path is absolute, and names a file");
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}
