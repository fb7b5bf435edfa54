//! Calls to the broker and the catalog.

use std::sync::Arc;
use std::time::Duration;

use super::sink::Sink;
use crate::engine::outcome::Outcome;
use crate::engine::pool::{Lane, Work};
use crate::engine::ports::Ports;
use crate::engine::shared::Shared;
use crate::model::{Agent, Credentials, Instance, Launch, Result, size};
use crate::ports::{Broker, BrokerError, Call, Catalog, Completer, PortError, Wanted};
use crate::provisioner::{self, Effect, Preparation, Unprepared};
use crate::store::{MachineKey, Prepared};

/// What a call needs on its worker.
struct Caller {
    broker: Arc<dyn Broker>,
    catalog: Option<Arc<dyn Catalog>>,
    /// For calls that have news before they return.
    sink: Sink,
}

pub(super) fn work(broker: &Arc<dyn Broker>, ports: &Ports, shared: &Arc<Shared>, effect: Effect) -> Work {
    let settings = &shared.settings;
    let (lane, subject, name) = match &effect {
        Effect::Zones => (Lane::Lookup, ("zones", 0), "the broker's listing of zones".into()),
        Effect::Locate(_) => (Lane::Lookup, ("instance zones", 0), "the broker's lookup of zones".into()),
        Effect::Types => (Lane::Lookup, ("instance types", 0), "the broker's listing of types".into()),
        Effect::List { .. } => (Lane::Lookup, ("instances", 0), "the broker's listing of instances".into()),
        Effect::Prepare { machine, preparation } => {
            let name = format!("the preparation of machine {}", preparation.draft.machine);
            (Lane::Lookup, ("preparation", machine.0), name)
        }
        Effect::Start { machine, launch, .. } => (
            Lane::Launch,
            ("machine", machine.0),
            format!("the broker's start of machine {}", launch.machine),
        ),
        Effect::Stop { number, .. } => {
            (Lane::Stop, ("stop", *number), "the broker's stop of instances".into())
        }
    };
    let caller = Caller { broker: broker.clone(), catalog: ports.catalog.clone(), sink: Sink::new(shared) };
    let effect = Arc::new(effect);
    let overdue = effect.clone();
    Work {
        lane,
        subject,
        name,
        timeout: if lane == Lane::Launch {
            settings.provisioner.launch_deadline
        } else {
            settings.call_timeout
        },
        run: Box::new(move |call| match caller.perform(call, &effect) {
            // That error is of our making, and does not say what the provider did. The next engine
            // finds the call unanswered.
            outcome if call.is_cancelled() && outcome.is_failure() => Outcome::Nothing,
            outcome => Outcome::Broker(outcome),
        }),
        unknown: Box::new(move |reason| Outcome::Broker(overdue.unanswered(&reason))),
    }
}

impl Caller {
    fn perform(&self, call: &dyn Call, effect: &Effect) -> provisioner::Outcome {
        use provisioner::Outcome::{Listed, Located, Prepared, Stopped, Types, Zones};
        let broker = &self.broker;
        match effect {
            Effect::Zones => Zones(broker.zones(call)),
            Effect::Locate(ids) => Located(broker.instance_zones(call, ids)),
            Effect::Types => Types(broker.instance_types(call)),
            Effect::List { fleet, taken_over, asked_at } => {
                Listed { asked_at: *asked_at, result: broker.list(call, fleet, taken_over) }
            }
            Effect::Prepare { machine, preparation } => Prepared {
                machine: *machine,
                constraints: preparation.draft.constraints.clone(),
                result: self.prepare(call, preparation),
            },
            Effect::Start { machine, call: number, launch } => self.start(call, *machine, *number, launch),
            Effect::Stop { ids, .. } => Stopped { ids: ids.clone(), result: broker.stop(call, ids) },
        }
    }

    fn tell(&self, news: provisioner::Outcome) {
        self.sink.tell(Outcome::Broker(news));
    }

    fn start(
        &self,
        call: &dyn Call,
        machine: MachineKey,
        number: u32,
        launch: &Launch,
    ) -> provisioner::Outcome {
        let status = |message: &str| {
            self.tell(provisioner::Outcome::Status { machine, call: number, message: message.into() });
        };
        let result = self.broker.start(call, launch, &status);
        let outcome =
            provisioner::Outcome::Started { machine, call: number, token: launch.token.clone(), result };
        // The pool drops what an overdue call returns, but an instance is worth hearing of however late.
        if call.is_cancelled() && !outcome.is_failure() {
            self.tell(outcome.clone());
        }
        outcome
    }

    fn prepare(
        &self,
        call: &dyn Call,
        preparation: &Preparation,
    ) -> Result<(Prepared, Credentials), Unprepared> {
        let draft = &preparation.draft;
        let derived = self.broker.derive_zones(call, draft).map_err(Unprepared::Broker)?;
        let images = match self.catalog.as_ref().filter(|_| draft.constraints.image_id().is_none()) {
            Some(catalog) => catalog.images(call, &preparation.wanted).map_err(lacking("images"))?,
            None => None,
        };
        let mut prepared = preparation.finish(&derived, images).map_err(Unprepared::Rejected)?;
        if let Some(catalog) = &self.catalog {
            let mut known: Option<(Wanted, Option<Agent>)> = None;
            for offer in &mut prepared.offers {
                let wanted = preparation.wanted_agent(offer);
                offer.agent = match known.take().filter(|(asked, _)| *asked == wanted) {
                    Some((_, agent)) => agent,
                    None => catalog.agent(call, &wanted).map_err(lacking("agent"))?,
                };
                known = Some((wanted, offer.agent.clone()));
            }
        }
        prepared.token_prefix = uuid()?;
        Ok((prepared, self.credentials(call, preparation)?))
    }

    /// The host's if it has some for the machine, and otherwise random ones.
    fn credentials(&self, call: &dyn Call, preparation: &Preparation) -> Result<Credentials, Unprepared> {
        let (draft, catalog) =
            (&preparation.draft, self.catalog.as_ref().filter(|_| preparation.lacks_credentials));
        let given =
            catalog.map(|it| it.credentials(call, draft)).transpose().map_err(lacking("credentials"))?;
        let mut credentials = match given.flatten() {
            Some(given) if given.password.is_empty() => {
                return Err(Unprepared::Rejected("the catalog gave credentials without a password".into()));
            }
            Some(given) => given,
            None => Credentials {
                password: format!("{:032x}{:032x}", random()?, random()?),
                nonce: String::new(),
            },
        };
        if credentials.nonce.is_empty() {
            credentials.nonce = format!("{}:{}", draft.fleet, uuid()?);
        }
        size::check("the credentials", &credentials)
            .map_err(|error| Unprepared::Rejected(error.to_string()))?;
        Ok(credentials)
    }
}

/// What it means that the catalog could not give `what`.
fn lacking(what: &str) -> impl Fn(PortError) -> Unprepared {
    move |error| match error {
        PortError::Failed(why) => Unprepared::Failed(format!("the catalog's {what}: {why}")),
        PortError::Rejected(why) => Unprepared::Rejected(why),
    }
}

/// From the system, not from the engine's seed: a password must not be guessed, and a token must
/// not be repeated by another engine with the same seed.
fn random() -> Result<u128, Unprepared> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| Unprepared::Failed(format!("the system's random source: {error}")))?;
    Ok(u128::from_be_bytes(bytes))
}

/// A random UUID, of version 4.
fn uuid() -> Result<String, Unprepared> {
    let hex = format!("{:032x}", random()? & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62);
    Ok([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
}

fn completed(token: &str, result: Result<Instance, BrokerError>) -> Outcome {
    Outcome::Broker(provisioner::Outcome::Completed { token: token.into(), result: result.map(Box::new) })
}

impl Completer for Sink {
    fn complete(&self, token: &str, result: Result<Instance, BrokerError>) {
        self.tell(completed(token, result));
    }

    fn complete_after(&self, delay: Duration, token: &str, result: Result<Instance, BrokerError>) {
        self.tell(Outcome::After(delay, Box::new(completed(token, result))));
    }
}
