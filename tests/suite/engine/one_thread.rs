//! A host that serves its ports from one thread, and one that steps the manual clock.

use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use fleetcore::providers::MemoryJournal;
use fleetcore::{
    Appended, Assignment, Batch, Call, CallQueue, ClientStatus, Engine, Error, Filter, Head, Journal,
    PortError, Progress, Responder, Runner, Ticket,
};

use super::{Answer, PATIENCE, Starts};
use crate::world::{World, job, profile};

enum Message {
    Journal(Box<dyn FnOnce(&MemoryJournal) + Send>),
    Start(Responder<Answer>),
}

#[derive(Clone)]
struct Queued(CallQueue<Message>);

impl Queued {
    fn ask<R: Send + 'static>(&self, call: impl FnOnce(&MemoryJournal) -> R + Send + 'static) -> R {
        self.0.ask(|reply| Message::Journal(Box::new(|journal| reply.send(call(journal))))).unwrap()
    }
}

impl Journal for Queued {
    fn claim(&self) -> Result<Head, PortError> {
        self.ask(Journal::claim)
    }

    fn head(&self) -> Result<Head, PortError> {
        self.ask(Journal::head)
    }

    fn read(&self, from: u64) -> Result<Vec<Batch>, PortError> {
        self.ask(move |it| it.read(from))
    }

    fn append(&self, batch: &Batch) -> Appended {
        let batch = batch.clone();
        self.ask(move |it| it.append(&batch))
    }

    fn trim(&self, epoch: u64, before: u64) -> Result<(), PortError> {
        self.ask(move |it| it.trim(epoch, before))
    }
}

impl Runner for Queued {
    fn start(&self, _: &dyn Call, _: &Assignment) -> Answer {
        self.0.ask(Message::Start)?
    }

    fn stop(&self, _: &dyn Call, _: &Assignment) -> Answer {
        Ok(Progress::Done)
    }
}

struct EventLoop {
    queue: CallQueue<Message>,
    journal: MemoryJournal,
    starts: Vec<Responder<Answer>>,
}

impl EventLoop {
    /// Serves the queue, and sleeps on nothing but its descriptor, until there is a value.
    #[expect(unsafe_code, reason = "std cannot poll")]
    fn until<T>(&mut self, mut look: impl FnMut(&Self) -> Option<T>) -> T {
        loop {
            while let Some(message) = self.queue.take() {
                match message {
                    Message::Journal(call) => call(&self.journal),
                    Message::Start(reply) => self.starts.push(reply),
                }
            }
            if let Some(value) = look(self) {
                return value;
            }
            let mut watched =
                libc::pollfd { fd: self.queue.as_fd().as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: it points to one `pollfd`.
            assert_ne!(unsafe { libc::poll(&mut watched, 1, PATIENCE.as_millis() as i32) }, 0);
        }
    }

    fn answer<T>(&mut self, ticket: fleetcore::Result<Ticket<T>>) -> T {
        let ticket = ticket.unwrap();
        self.until(|_| ticket.take()).unwrap()
    }

    fn open(journal: MemoryJournal) -> (Self, Engine) {
        let mut this = Self { queue: CallQueue::new().unwrap(), journal, starts: Vec::new() };
        let ports = Queued(this.queue.clone());
        let builder = Engine::builder().queue(&this.queue).journal(ports.clone()).runner(ports);
        let opening = builder.begin_open().unwrap();
        let engine = this.until(|_| opening.take()).unwrap();
        (this, engine)
    }
}

#[test]
fn one_thread_serves_the_journal_and_answers_starts_later() {
    let (mut host, engine) = EventLoop::open(MemoryJournal::new());
    let calls = engine.nonblocking();
    host.answer(calls.machines().register("m", profile(2)));
    host.answer(calls.jobs().submit(job("1", 2, |_| {})));
    host.until(|it| (it.starts.len() == 2).then_some(()));

    // Neither would end while this thread waits.
    assert!(matches!(engine.machines().get("m"), Err(Error::Reentrant(_))));
    assert!(matches!(engine.shutdown(PATIENCE), Err(Error::Reentrant(_))));

    host.starts.drain(..).for_each(|reply| reply.send(Ok(Progress::Done)));
    let mut running = Filter::all();
    running.status = Some(ClientStatus::Running.to_string());
    while host.answer(calls.allocations().list(running.clone())).items.len() < 2 {}
    engine.begin_shutdown().unwrap();
    host.until(|_| engine.has_shut_down().then_some(()));

    let engine = Engine::builder().journal(host.journal).open().unwrap();
    assert_eq!(engine.allocations().list(running).unwrap().items.len(), 2);
}

#[test]
fn a_call_fails_if_its_reply_is_dropped_or_its_queue_closed_or_it_would_wait_for_itself() {
    let queue = CallQueue::<Responder<()>>::new().unwrap();
    assert!(matches!(queue.ask(|reply| reply), Err(PortError::Rejected(_))));
    std::thread::scope(|scope| {
        let asking = scope.spawn(|| queue.ask(|reply| reply));
        while queue.take().is_none() {
            std::thread::yield_now();
        }
        assert!(matches!(asking.join().unwrap(), Err(PortError::Failed(_))));
    });
    queue.close();
    assert!(matches!(queue.ask(|reply| reply), Err(PortError::Failed(_))));
}

#[test]
fn the_manual_clock_tells_when_a_retry_is_due() {
    let runner = Starts(|_: &dyn Call, _: &Assignment| Err(PortError::Failed("no route".into())));
    let world = World::with(Engine::builder().runner(runner), &[1]);
    world.submit(job("1", 1, |_| {}));
    assert_eq!((world.next_timer(), world.metrics().calls), (Ok(Some(Duration::ZERO)), 0));
    world.pass(0);
    while world.metrics().calls < 4 {
        let (due, calls) = (world.next_timer().unwrap().unwrap(), world.metrics().calls);
        world.advance(due - Duration::from_nanos(1)).unwrap();
        assert_eq!((world.next_timer(), world.metrics().calls), (Ok(Some(Duration::from_nanos(1))), calls));
        world.advance(Duration::from_nanos(1)).unwrap();
    }
    assert!(matches!(Engine::builder().open().unwrap().next_timer(), Err(Error::Disabled(_))));
}
