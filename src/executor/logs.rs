//! Reading a task's log files. A task can write to their directory, so no name in it is trusted.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::layout::{self, AllocationDir};
use crate::model::{LogChunk, LogRequest};
use crate::os::beneath::Directory;

const USUAL_CHUNK_BYTES: usize = 64 << 10;
const MAX_CHUNK_BYTES: usize = 1 << 20;

/// A place in a stream: the number of a file, and an offset in it.
#[derive(Clone, Copy, Default)]
struct Cursor {
    file: u64,
    offset: u64,
}

impl Cursor {
    fn parse(text: &str) -> Option<Self> {
        let (file, offset) = text.split_once(':')?;
        Some(Self { file: file.parse().ok()?, offset: offset.parse().ok()? })
    }
}

/// The files of one of a task's two outputs.
struct Stream {
    directory: Directory,
    /// Their names, without the number.
    prefix: String,
}

impl Stream {
    /// The numbers of those that `path`, its directory, has, oldest first.
    fn numbers(&self, path: &Path) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for entry in layout::if_present(fs::read_dir(path))?.into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name();
            let number = name.to_str().and_then(|name| name.strip_prefix(&self.prefix)?.parse::<u64>().ok());
            numbers.extend(number.filter(|_| entry.file_type().is_ok_and(|kind| kind.is_file())));
        }
        numbers.sort_unstable();
        numbers.dedup();
        Ok(numbers)
    }

    /// A file and its size, unless it has been rotated away.
    fn open(&self, number: u64) -> io::Result<Option<(File, u64)>> {
        let file = layout::if_present(self.directory.open_file(format!("{}{number}", self.prefix).as_ref()))?;
        file.map(|file| file.metadata().map(|metadata| (file, metadata.len()))).transpose()
    }

    /// The place that is `bytes` before the end.
    fn tail(&self, numbers: &[u64], mut bytes: u64) -> io::Result<Cursor> {
        for &file in numbers.iter().rev() {
            let size = self.open(file)?.map_or(0, |(_, size)| size);
            if size >= bytes {
                return Ok(Cursor { file, offset: size - bytes });
            }
            bytes -= size;
        }
        Ok(Cursor::default())
    }
}

/// The part of the output of `task` that `request` asks for. What has been rotated away is skipped.
///
/// # Errors
/// `InvalidInput` for a cursor that this did not give.
pub(super) fn read(dir: &AllocationDir, task: &str, request: &LogRequest) -> io::Result<LogChunk> {
    let Some(directory) = layout::if_present(dir.open_logs())? else {
        return Ok(LogChunk::new([], &request.cursor));
    };
    let stream = Stream { directory, prefix: format!("{}.{}.", layout::encode(task), request.stream) };
    // Listing comes first: a file is complete once a later one exists.
    let numbers = stream.numbers(&dir.logs())?;
    let mut cursor = match (request.cursor.as_str(), request.tail) {
        ("", None) => Cursor::default(),
        ("", Some(bytes)) => stream.tail(&numbers, bytes)?,
        (text, _) => Cursor::parse(text).ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidInput, format!("{text:?} is no cursor of the local runner"))
        })?,
    };
    let limit = if request.limit == 0 { USUAL_CHUNK_BYTES } else { request.limit.min(MAX_CHUNK_BYTES) };
    let mut data = Vec::new();
    for number in numbers {
        if number < cursor.file || data.len() == limit {
            continue;
        }
        let Some((mut file, size)) = stream.open(number)? else { continue };
        // A file that is shorter than the cursor says has been emptied since.
        let offset = if number == cursor.file && cursor.offset <= size { cursor.offset } else { 0 };
        file.seek(SeekFrom::Start(offset))?;
        let count = file.take((limit - data.len()) as u64).read_to_end(&mut data)?;
        cursor = Cursor { file: number, offset: offset + count as u64 };
    }
    Ok(LogChunk::new(data, format!("{}:{}", cursor.file, cursor.offset)))
}
