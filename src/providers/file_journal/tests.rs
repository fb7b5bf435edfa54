//! The journal on a disk that fails.

use super::tables::PIECE_BYTES;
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
    sync_fails: bool,
    syncs: usize,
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
        let Platter { cached, durable, dirty, sync_fails, syncs, .. } = &mut *self.0.lock();
        let dirty = std::mem::take(dirty);
        if *sync_fails {
            return Err(io::Error::from_raw_os_error(libc::EIO));
        }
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
    fn open(&self) -> io::Result<FileJournal> {
        FileJournal::on(Path::new("faulty"), Box::new(self.clone()))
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
    let platter = Platter { cached: content.into(), durable: content.into(), ..Platter::default() };
    let disk = Faulty(Arc::new(Mutex::new(platter)));
    let journal = disk.open().inspect_err(|error| assert!(disk.0.lock().cached == content, "{error}"))?;
    Ok(journal.read(0).unwrap())
}

/// A file around its third append.
struct Moments {
    batches: Vec<Batch>,
    before: Vec<u8>,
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
        let before = disk.0.lock().durable.clone();
        assert_eq!(journal.append(&batches[2]), Appended::Committed);
        let synced = disk.0.lock().durable.clone();
        let killed = disk.0.lock().cached.clone();
        drop(journal);
        let closed = disk.0.lock().cached.clone();
        Self { batches, before, synced, killed, closed }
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
    let sizes = [0, PIECE_BYTES - 1, PIECE_BYTES, PIECE_BYTES + 1, 0, 3 * PIECE_BYTES, 1];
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
    let (disk, journal) = Faulty::with_one_batch();
    disk.0.lock().sync_fails = true;
    assert!(matches!(journal.append(&batch(2, 100)), Appended::Unknown(_)));
    assert!(journal.head().is_err());
    disk.0.lock().sync_fails = false;
    assert_eq!(journal.head(), Ok(Head::new(1, 2)));
    assert_eq!(disk.after_power_cut(), [batch(1, 100), batch(2, 100)]);
    assert_eq!(journal.append(&batch(3, 100)), Appended::Committed);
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
        let pages = (0..file.len()).step_by(4096).filter(|at| file[*at] != 0);
        let mut bits: Vec<usize> = pages.clone().map(|at| 8 * at + random.usize(..8 * 40)).collect();
        // The receipt, redb's flags, and the rest of its header.
        bits.extend((8 * 512..8 * 600).step_by(67).chain(8 * 4105..8 * 4106));
        bits.extend((8 * 4096..8 * 4416).step_by(61));
        for bit in bits {
            let mut damaged = file.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(batches_in(&damaged).ok().is_none_or(|it| it == batches), "{name}: bit {bit}");
        }
        for end in pages.skip(1).flat_map(|at| [at, at + 100]) {
            assert!(batches_in(&file[..end]).ok().is_none_or(|it| it == batches), "{name}: cut at {end}");
        }
    }
}

#[test]
fn a_bit_in_the_last_batch_is_refused_by_name_or_mended() {
    for (size, is_listed) in [(5000, true), (2 << 20, false)] {
        let Moments { batches, mut synced, mut killed, .. } = Moments::with_last_batch_of(size);
        let at = killed.windows(50).position(|bytes| bytes == [3; 50]).unwrap();
        killed[at] ^= 4;
        synced[at] ^= 4;
        let error = batches_in(&killed).unwrap_err().to_string();
        assert!(error.contains("it ends at batch 2, and batch 3 is missing"), "{error}");
        assert!(batches_in(&synced).ok() == is_listed.then_some(batches));
    }
}

#[test]
fn a_commit_that_a_loss_of_power_tore_opens_by_itself() {
    let Moments { batches, before, synced, .. } = Moments::with_last_batch_of(5000);
    let sectors = (0..synced.len()).step_by(512).map(|at| at..at + 512);
    let written: Vec<_> = sectors.filter(|it| before[it.clone()] != synced[it.clone()]).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..2 * written.len() {
        let mut torn = synced.clone();
        // Each sector is the only one missing, and then any may be.
        for (number, sector) in written.iter().enumerate() {
            if number == round || (round >= written.len() && random.bool()) {
                torn[sector.clone()].copy_from_slice(&before[sector.clone()]);
            }
        }
        let found = batches_in(&torn).unwrap();
        assert!(found == batches || found == batches[..2], "round {round}");
    }
}
