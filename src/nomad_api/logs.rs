//! Tasks' output.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::access::Action;
use super::exchange::Exchange;
use super::http::{Failure, JSON, Outcome, Response, Stream, TEXT};
use crate::{Error, LogRequest};

pub(super) fn read(exchange: &Exchange, id: &str) -> Outcome {
    let allocation = exchange.allocation(Action::ReadLogs, id)?;
    let mut request = LogRequest::new(exchange.text("task"));
    request.stream =
        exchange.text("type").parse().map_err(|_| Failure::bad("type must be stdout or stderr"))?;
    let (follows, is_plain) = (exchange.flag("follow")?, exchange.flag("plain")?);
    let mut skipped = exchange.number("offset")?.unwrap_or(0);
    match exchange.text("origin") {
        "" | "start" => {}
        "end" => request.tail = Some(std::mem::take(&mut skipped)),
        _ => return Err(Failure::bad("origin must be start or end")),
    }
    let place = exchange.api.open_streams.take()?;
    // Whatever is wrong with the request shows now, while it can still have a status.
    let mut first = Some(exchange.engine.allocations().logs(allocation.id, request.clone()).map_err(
        |error| match error {
            Error::NotFound(why) => exchange.refusal_about(allocation.id, Error::Invalid(why)),
            other => other.into(),
        },
    )?);
    request.follow = follows;
    let (caller, mut offset) = (exchange.caller(), 0);
    let file = format!("alloc/logs/{}.{}.0", request.task, request.stream);
    let next = move || {
        if !caller.may(Action::ReadLogs, &allocation.job.namespace, &allocation.job.id) {
            return Err(Error::Denied("Permission denied".into()));
        }
        let chunk = first
            .take()
            .map_or_else(|| caller.engine.allocations().logs(allocation.id, request.clone()), Ok)?;
        if chunk.ended || (chunk.data.is_empty() && !follows) {
            return Ok(None);
        }
        request.cursor = chunk.cursor;
        let data = chunk
            .data
            .get(skipped.saturating_sub(offset).try_into().unwrap_or(usize::MAX)..)
            .unwrap_or_default();
        offset += chunk.data.len() as u64;
        Ok(Some(match data {
            _ if is_plain => data.into(),
            [] => b"{}\n".into(),
            _ => {
                format!("{}\n", json!({"Data": STANDARD.encode(data), "File": file, "Offset": request.tail.is_none().then_some(offset)})).into()
            }
        }))
    };
    Ok(Response {
        stream: Some(Stream::new(place, next)),
        ..Response::new(200, if is_plain { TEXT } else { JSON }, "")
    })
}
