//! The journal on a disk that fails.

use redb::StorageBackend;

use super::format_1::{BATCHES, HEAD, PIECE_BYTES};
use super::log::STEP_BYTES;
use super::*;

#[derive(Debug, Default)]
struct Platter {
    /// What reads see.
    cached: Vec<u8>,
    /// What a power cut leaves.
    durable: Vec<u8>,
    dirty: Vec<std::ops::Range<usize>>,
    /// How many more writes succeed, if there is a limit.
    room: Option<usize>,
    /// Where the hole begins, if the disk has no blocks left for it.
    hole: Option<usize>,
    /// How many more syncs succeed, if there is a limit.
    good_syncs: Option<usize>,
    syncs: usize,
    /// If they are wanted, what was durable and what was cached as each sync began.
    moments: Option<Vec<(Vec<u8>, Vec<u8>)>>,
}

#[derive(Debug, Clone, Default)]
struct Faulty(Arc<Mutex<Platter>>);

impl Storage for Faulty {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.lock().cached.len() as u64)
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        let mut platter = self.0.lock();
        let missing = (size as usize).saturating_sub(platter.cached.len());
        platter.cached.extend_from_slice(&vec![0; missing]);
        platter.cached.truncate(size as usize);
        Ok(())
    }

    fn load(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let platter = self.0.lock();
        let bytes = platter.cached.get(offset as usize..offset as usize + out.len());
        out.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn store(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let range = offset as usize..offset as usize + data.len();
        if self.0.lock().hole.is_some_and(|hole| range.end > hole) {
            return Err(io::Error::from_raw_os_error(libc::ENOSPC));
        }
        if let Some(room) = &mut self.0.lock().room {
            *room = room.checked_sub(1).ok_or(io::Error::from_raw_os_error(libc::ENOSPC))?;
        }
        self.resize(self.size()?.max(range.end as u64))?;
        let mut platter = self.0.lock();
        platter.cached[range.clone()].copy_from_slice(data);
        platter.dirty.push(range);
        Ok(())
    }

    /// Like Linux, forgets which pages were dirty even when it fails.
    fn sync(&self) -> io::Result<()> {
        let Platter { cached, durable, dirty, good_syncs, syncs, moments, .. } = &mut *self.0.lock();
        let dirty = std::mem::take(dirty);
        if let Some(count) = good_syncs {
            *count = count.checked_sub(1).ok_or(io::Error::from_raw_os_error(libc::EIO))?;
        }
        moments.iter_mut().for_each(|it| it.push((durable.clone(), cached.clone())));
        *syncs += 1;
        durable.extend_from_slice(&vec![0; cached.len().saturating_sub(durable.len())]);
        durable.truncate(cached.len());
        for range in dirty.into_iter().filter(|range| range.end <= cached.len()) {
            durable[range.clone()].copy_from_slice(&cached[range]);
        }
        Ok(())
    }
}

impl Faulty {
    fn holding(content: &[u8]) -> Self {
        Self(Arc::new(Mutex::new(Platter {
            cached: content.into(),
            durable: content.into(),
            ..Platter::default()
        })))
    }

    /// Does `work`, and gives files that a kill or a loss of power in it could leave.
    fn crashes_in(&self, work: impl FnOnce()) -> Vec<Vec<u8>> {
        self.0.lock().moments = Some(Vec::new());
        work();
        let Platter { moments, durable, cached, .. } = &mut *self.0.lock();
        let (mut random, mut files) = (fastrand::Rng::with_seed(1), Vec::new());
        for (old, new) in moments.take().unwrap().into_iter().chain([(durable.clone(), cached.clone())]) {
            let size = old.len().max(new.len());
            let padded = |file: &[u8], rest: &[u8]| [file, &rest[file.len()..]].concat();
            let before = padded(&old, &vec![0; size]);
            let after = padded(&new, &before);
            let sectors = (0..size).step_by(512).map(|at| at..size.min(at + 512));
            let written = Vec::from_iter(sectors.filter(|it| before[it.clone()] != after[it.clone()]));
            // Each of the first sectors is the only one missing, and then any may be.
            let singles = written.len().min(12);
            for round in 0..singles + 6 {
                let mut torn = after.clone();
                for (number, sector) in written.iter().enumerate() {
                    if if round < singles { number == round } else { random.bool() } {
                        torn[sector.clone()].copy_from_slice(&before[sector.clone()]);
                    }
                }
                // An empty file gets its first sector and its length together.
                if !old.is_empty() {
                    torn.truncate(if random.bool() { old.len() } else { new.len() });
                    files.push(torn);
                }
            }
            files.extend([old, new]);
        }
        files
    }

    fn open(&self) -> io::Result<FileJournal> {
        FileJournal::on(Path::new("faulty"), Arc::new(self.clone()))
    }

    fn with_one_batch() -> (Self, FileJournal) {
        let disk = Self::default();
        let journal = disk.open().unwrap();
        journal.claim().unwrap();
        assert_eq!(journal.append(&batch(1, 100)), Appended::Committed);
        (disk, journal)
    }

    fn after_power_cut(&self) -> Vec<Batch> {
        batches_in(&self.0.lock().durable).unwrap()
    }
}

/// Opens a file with this content. If it is refused, it must be untouched.
fn batches_in(content: &[u8]) -> io::Result<Vec<Batch>> {
    let disk = Faulty::holding(content);
    let journal = disk.open().inspect_err(|error| assert!(disk.0.lock().cached == content, "{error}"))?;
    Ok(all(&journal))
}

fn all(journal: &FileJournal) -> Vec<Batch> {
    journal.log.lock().batches(0).map(Result::unwrap).collect()
}

/// A file around its third append.
struct Moments {
    batches: Vec<Batch>,
    /// What a loss of power leaves just after the append was acknowledged.
    synced: Vec<u8>,
    killed: Vec<u8>,
    closed: Vec<u8>,
}

impl Moments {
    fn with_last_batch_of(size: usize) -> Self {
        let (disk, journal) = Faulty::with_one_batch();
        let batches = vec![batch(1, 100), batch(2, 100), batch(3, size)];
        assert_eq!(journal.append(&batches[1]), Appended::Committed);
        assert_eq!(journal.append(&batches[2]), Appended::Committed);
        let synced = disk.0.lock().durable.clone();
        let killed = disk.0.lock().cached.clone();
        drop(journal);
        let closed = disk.0.lock().cached.clone();
        Self { batches, synced, killed, closed }
    }
}

fn batch(number: u64, size: usize) -> Batch {
    Batch::new(1, number, vec![number as u8; size])
}

#[test]
fn an_append_costs_one_sync() {
    let (disk, journal) = Faulty::with_one_batch();
    let before = disk.0.lock().syncs;
    assert_eq!(journal.append(&batch(2, 100)), Appended::Committed);
    assert_eq!(disk.0.lock().syncs, before + 1);
    assert_eq!(disk.after_power_cut(), [batch(1, 100), batch(2, 100)]);
}

#[test]
fn a_batch_of_any_size_is_read_and_trimmed_whole() {
    let (disk, journal) = Faulty::with_one_batch();
    let sizes = [0, 63, 64, 65, 0, 100_000, 1];
    let mut batches: Vec<Batch> = (2..).zip(sizes).map(|(number, size)| batch(number, size)).collect();
    for batch in &mut batches {
        for (at, byte) in batch.bytes.iter_mut().enumerate() {
            *byte = (at % 251) as u8;
        }
        assert_eq!(journal.append(batch), Appended::Committed);
    }
    assert_eq!(journal.read(2).unwrap(), batches);
    journal.trim(1, 6).unwrap();
    assert_eq!(disk.after_power_cut(), batches[4..]);
}

#[test]
fn a_full_disk_refuses_until_there_is_room() {
    for (room, size) in [(0, 100), (1, 100), (0, 2 << 20), (1, 2 << 20)] {
        let (disk, journal) = Faulty::with_one_batch();
        disk.0.lock().room = Some(room);
        for _ in 0..2 {
            let answer = journal.append(&batch(2, size));
            assert!(matches!(&answer, Appended::Refused(why) if why.contains("No space")), "{answer:?}");
            assert_eq!(journal.head(), Ok(Head::new(1, 1)));
            assert_eq!(journal.read(0).unwrap(), [batch(1, 100)]);
        }
        disk.0.lock().room = None;
        assert_eq!(journal.append(&batch(2, 7)), Appended::Committed);
        assert_eq!(disk.after_power_cut(), [batch(1, 100), batch(2, 7)]);
    }
}

#[test]
fn a_log_that_has_filled_the_disks_last_block_opens() {
    let (disk, journal, batches) = with_batches(&[4096 - 192 - 64]);
    disk.0.lock().hole = Some(8192);
    assert!(matches!(journal.append(&batch(3, 100)), Appended::Refused(_)));
    drop(journal);
    let journal = disk.open().unwrap();
    assert_eq!(journal.claim(), Ok(Head::new(2, 2)));
    assert_eq!(journal.read(2).unwrap(), batches);
}

#[test]
fn whichever_write_fails_the_answer_is_true() {
    for room in 0.. {
        let (disk, journal) = Faulty::with_one_batch();
        disk.0.lock().room = Some(room);
        let answer = journal.append(&batch(2, 50_000));
        disk.0.lock().room = None;
        let number = journal.head().unwrap().number;
        assert_eq!(disk.after_power_cut().len() as u64, number);
        match answer {
            Appended::Committed => return assert_eq!(number, 2),
            Appended::Refused(_) => assert_eq!(number, 1),
            answer => assert!(matches!(answer, Appended::Unknown(_))),
        }
    }
}

#[test]
fn a_failed_sync_is_unknown_until_the_head_is_durable() {
    // The large batch has three syncs: for growth, for its record and for its count.
    for (size, good_syncs, number) in [(100, 0, 1), (5 << 20, 0, 1), (5 << 20, 1, 1), (5 << 20, 2, 2)] {
        let (disk, journal) = Faulty::with_one_batch();
        disk.0.lock().good_syncs = Some(good_syncs);
        assert!(matches!(journal.append(&batch(2, size)), Appended::Unknown(_)));
        assert!(journal.head().is_err());
        disk.0.lock().good_syncs = None;
        assert_eq!(journal.head(), Ok(Head::new(1, number)));
        let batches = &[batch(1, 100), batch(2, size)][..number as usize];
        assert!(disk.after_power_cut() == batches && batches_in(&disk.0.lock().cached).unwrap() == batches);
        assert_eq!(journal.append(&batch(number + 1, 100)), Appended::Committed);
    }
}

#[test]
fn a_batch_that_opening_finds_only_in_the_cache_is_made_durable() {
    let (disk, journal) = Faulty::with_one_batch();
    disk.0.lock().good_syncs = Some(0);
    assert!(matches!(journal.append(&batch(2, 100)), Appended::Unknown(_)));
    disk.0.lock().good_syncs = None;
    assert_eq!(disk.open().unwrap().head(), Ok(Head::new(1, 2)));
    assert_eq!(disk.after_power_cut(), [batch(1, 100), batch(2, 100)]);
}

#[test]
fn a_creation_that_was_cut_short_starts_again() {
    for room in 0.. {
        let disk = Faulty::default();
        disk.0.lock().room = Some(room);
        if disk.open().is_ok() {
            break;
        }
        disk.0.lock().room = None;
        assert_eq!(disk.open().unwrap().claim(), Ok(Head::new(1, 0)));
    }
}

#[test]
fn no_flipped_bit_or_cut_loses_an_acknowledged_batch() {
    let Moments { batches, synced, killed, closed, .. } = Moments::with_last_batch_of(5000);
    let mut random = fastrand::Rng::with_seed(1);
    for (name, file) in [("after a loss of power", synced), ("killed", killed), ("closed", closed)] {
        // The first line, the receipt, each header, and the rest.
        let headers = [4096, 4288, 4480].into_iter().flat_map(|at| 8 * at..8 * (at + 64));
        let others = (0..200).map(|_| random.usize(8 * 4096..8 * 10_000));
        let bits = (0..8 * 128).chain(headers).step_by(3).chain(others);
        for bit in bits {
            let mut damaged = file.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(batches_in(&damaged).ok().is_none_or(|it| it == batches), "{name}: bit {bit}");
        }
        for end in (64..10_000).step_by(32) {
            assert!(batches_in(&file[..end]).is_err(), "{name}: cut at {end}");
        }
    }
}

#[test]
fn a_bit_in_the_last_batch_is_refused_by_name_or_mended() {
    for (size, is_mended) in [(5000, true), (5 << 20, false)] {
        let Moments { batches, mut synced, mut killed, .. } = Moments::with_last_batch_of(size);
        let at = killed.windows(50).position(|bytes| bytes == [3; 50]).unwrap();
        killed[at] ^= 4;
        synced[at] ^= 4;
        let error = batches_in(&killed).unwrap_err().to_string();
        assert!(error.contains("it ends at batch 2, and batch 3 is missing"), "{error}");
        assert!(batches_in(&synced).ok() == is_mended.then_some(batches));
    }
}

#[test]
fn a_torn_batch_is_not_mended_into_another() {
    let Moments { batches, mut synced, .. } = Moments::with_last_batch_of(5000);
    let at = synced.windows(50).position(|bytes| bytes == [3; 50]).unwrap();
    // The checksum's polynomial, which changes no checksum, and one bit more.
    for (byte, mask) in synced[at..].iter_mut().zip([0x41, 0x06, 0x71, 0xDB, 0x01, 0, 0, 0, 0, 4]) {
        *byte ^= mask;
    }
    assert!(crate::store::flipped_bit(&synced[at..at + 5000], crc32fast::hash(&batches[2].bytes)).is_some());
    assert_eq!(batches_in(&synced).unwrap(), batches[..2]);
}

#[test]
fn damage_to_an_open_file_fails_the_read() {
    let (disk, journal) = Faulty::with_one_batch();
    disk.0.lock().cached[4200] ^= 1;
    assert!(journal.read(0).unwrap_err().to_string().contains("batch 1 is missing"));
}

#[test]
fn a_crash_in_any_call_leaves_what_was_there_before_or_after() {
    let disk = Faulty::default();
    for file in disk.crashes_in(|| drop(disk.open().unwrap())) {
        assert_eq!(batches_in(&file).unwrap(), []);
    }
    let journal = disk.open().unwrap();
    let append = |size| {
        let Head { epoch, number } = journal.head().unwrap();
        let batch = Batch { epoch, ..batch(number + 1, size) };
        assert_eq!(journal.append(&batch), Appended::Committed);
    };
    let calls: [&dyn Fn(); _] = [
        &|| _ = journal.claim().unwrap(),
        &|| append(700),
        &|| append(5000),
        // This one erases, the next append grows the file, and the next trim moves the log.
        &|| journal.trim(1, 2).unwrap(),
        &|| append(70_000),
        &|| append(3000),
        &|| append(0),
        &|| journal.trim(1, 4).unwrap(),
        &|| append(100),
        &|| _ = journal.claim().unwrap(),
        &|| journal.trim(2, 7).unwrap(),
        &|| append(100),
    ];
    for (number, call) in calls.into_iter().enumerate() {
        let state = |journal: &FileJournal| (journal.head().unwrap(), all(journal));
        let (before, files, after) = (state(&journal), disk.crashes_in(call), state(&journal));
        assert!(state(&Faulty::holding(&disk.0.lock().durable).open().unwrap()) == after, "call {number}");
        for file in files {
            let disk = Faulty::holding(&file);
            let journal = disk.open().unwrap();
            let (head, mut batches) = state(&journal);
            assert!([&before, &after].contains(&&(head, batches.clone())), "call {number}");
            batches.push(Batch::new(head.epoch, head.number + 1, vec![9; 300]));
            assert_eq!(journal.append(batches.last().unwrap()), Appended::Committed);
            assert!(disk.after_power_cut() == batches, "call {number}");
        }
    }
}

fn with_batches(sizes: &[usize]) -> (Faulty, FileJournal, Vec<Batch>) {
    let (disk, journal) = Faulty::with_one_batch();
    let batches = Vec::from_iter((2..).zip(sizes).map(|(number, size)| batch(number, *size)));
    batches.iter().for_each(|batch| assert_eq!(journal.append(batch), Appended::Committed));
    (disk, journal, batches)
}

#[test]
fn whatever_fails_in_a_trim_the_next_leaves_no_trace_of_the_old_batches() {
    for (kept, limits_syncs) in [(1000, false), (1000, true), (9000, false), (9000, true)] {
        for count in 0.. {
            let (disk, journal, batches) = with_batches(&[5000, kept]);
            match limits_syncs {
                true => disk.0.lock().good_syncs = Some(count),
                false => disk.0.lock().room = Some(count),
            }
            let has_failed = journal.trim(1, 3).is_err();
            assert!(disk.after_power_cut().ends_with(&batches[1..]));
            disk.0.lock().good_syncs = None;
            disk.0.lock().room = None;
            journal.trim(1, 3).unwrap();
            assert_eq!(disk.after_power_cut(), batches[1..]);
            let file = disk.0.lock().cached.clone();
            assert!(!file.windows(8).any(|bytes| bytes == [1; 8] || bytes == [2; 8]));
            assert!(kept > 5000 || file.len() < 5300, "{} bytes", file.len());
            if !has_failed {
                break;
            }
        }
    }
}

#[test]
fn appends_go_on_between_the_steps_of_a_sweep() {
    let step = STEP_BYTES as usize;
    // The larger appends make the log too long to move.
    for (size, is_moved) in [(1000, true), (2 * step, false)] {
        let (disk, journal, mut batches) = with_batches(&[3 * step, 2 * step]);
        journal.log.lock().forget(3).unwrap();
        let mut sweep = Sweep::default();
        while !journal.log.lock().sweep(&mut sweep).unwrap() {
            let next = batch(batches.len() as u64 + 2, if batches.len() == 2 { size } else { 1000 });
            disk.0.lock().good_syncs = Some(0);
            assert!(matches!(journal.append(&next), Appended::Unknown(_)));
            disk.0.lock().good_syncs = None;
            assert_eq!(journal.append(&next), Appended::Committed);
            batches.push(next);
        }
        assert!(batches.len() > 3 && disk.after_power_cut() == batches[1..]);
        assert_eq!(disk.size().unwrap() < 3 * STEP_BYTES, is_moved);
        assert!(is_moved || disk.0.lock().durable[4096..3 * step] == vec![0; 3 * step - 4096]);
    }
}

/// A database after the preamble of a file.
#[derive(Debug)]
struct Behind(Faulty);

impl StorageBackend for Behind {
    fn len(&self) -> Result<u64, redb::BackendError> {
        Ok(self.0.size()? - PREAMBLE_BYTES)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), redb::BackendError> {
        Ok(self.0.load(PREAMBLE_BYTES + offset, out)?)
    }

    fn set_len(&self, len: u64) -> Result<(), redb::BackendError> {
        Ok(self.0.resize(PREAMBLE_BYTES + len)?)
    }

    fn sync_data(&self) -> Result<(), redb::BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), redb::BackendError> {
        Ok(self.0.store(PREAMBLE_BYTES + offset, data)?)
    }
}

/// A file of format 1 at epoch 3 as a kill leaves it, and as closing does.
fn format_1_with(batches: &[Batch]) -> [Vec<u8>; 2] {
    let disk = Faulty::holding(&[0; PREAMBLE_BYTES as usize]);
    Format::Database.store(&disk).unwrap();
    let database = redb::Database::builder().create_with_backend(Behind(disk.clone())).unwrap();
    for Batch { epoch, number, bytes } in batches {
        let tables = database.begin_write().unwrap();
        tables.open_table(HEAD).unwrap().insert((), (3, *number)).unwrap();
        for (piece, bytes) in (0..).zip(bytes.chunks(PIECE_BYTES)) {
            tables.open_table(BATCHES).unwrap().insert((*number, piece), (*epoch, bytes)).unwrap();
        }
        tables.commit().unwrap();
    }
    let killed = disk.0.lock().cached.clone();
    drop(database);
    [killed, disk.0.lock().cached.clone()]
}

#[test]
fn a_conversion_from_format_1_may_be_cut_short_anywhere() {
    let batches = [batch(5, 100), batch(6, 2 * PIECE_BYTES + 1), Batch::new(2, 7, vec![7; 100])];
    for file in format_1_with(&batches) {
        let disk = Faulty::holding(&file);
        let files = disk.crashes_in(|| assert_eq!(disk.open().unwrap().head(), Ok(Head::new(3, 7))));
        assert!(disk.size().unwrap() < 71_000);
        files.iter().for_each(|file| assert!(batches_in(file).unwrap() == batches));

        for room in 0.. {
            let disk = Faulty::holding(&file);
            disk.0.lock().room = Some(room);
            let Err(error) = disk.open() else { break };
            assert!(error.to_string().contains("No space"), "{error}");
            assert!(batches_in(&disk.0.lock().cached).unwrap() == batches);
        }
    }
}
