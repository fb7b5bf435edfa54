//! Reading the engine's pages, and giving Nomad's.

use serde_json::Value;

use super::exchange::{Caller, Exchange};
use super::filter::Expression;
use super::http::{Failure, Outcome, Response, escape, if_found, unescape};
use super::ids::Numbered;
use crate::{
    Allocation, AllocationId, Deployment, DeploymentId, Evaluation, EvaluationId, Filter, Index, JobId,
    NameFilter, NamePage, Page,
};

pub(super) type Items<'a, T> = Box<dyn Iterator<Item = Outcome<T>> + 'a>;

/// Every item from `first` on, a page at a time. `read` gives a page and where the next one is.
pub(super) fn through<'a, C: 'a, T: 'a>(
    first: C,
    read: impl Fn(C) -> crate::Result<(Vec<T>, Option<C>)> + 'a,
) -> Items<'a, T> {
    let mut cursor = Some(first);
    let pages = std::iter::from_fn(move || {
        Some(match read(cursor.take()?) {
            Ok((items, next)) => {
                cursor = next;
                Vec::from_iter(items.into_iter().map(Ok))
            }
            Err(error) => vec![Err(error.into())],
        })
    });
    Box::new(pages.flatten())
}

pub(super) fn records<'a, T: 'a>(
    filter: Filter,
    list: impl Fn(Filter) -> crate::Result<Page<T>> + 'a,
) -> Items<'a, T> {
    through(filter.after, move |after| list(filter.clone().after(after)).map(|page| (page.items, page.next)))
}

pub(super) fn names<'a, T: 'a>(
    filter: NameFilter,
    list: impl Fn(NameFilter) -> crate::Result<NamePage<T>> + 'a,
) -> Items<'a, T> {
    through(String::new(), move |after| list(filter.clone().after(after)).map(|page| (page.items, page.next)))
}

pub(super) fn keep<'a, T: 'a>(items: Items<'a, T>, wanted: impl Fn(&T) -> bool + 'a) -> Items<'a, T> {
    Box::new(items.filter(move |it| it.as_ref().ok().is_none_or(&wanted)))
}

/// An allocation, a deployment or an evaluation.
pub(super) trait OfJob: Sized + 'static {
    type Id: Numbered;

    fn id(&self) -> Self::Id;
    fn job(&self) -> &JobId;
    fn get(caller: &Caller, id: Self::Id) -> crate::Result<Self>;
    fn list(caller: &Caller, filter: Filter) -> crate::Result<Page<Self>>;
}

macro_rules! of_job {
    ($($record:ident $id:ident $noun:ident,)*) => {$(
        impl OfJob for $record {
            type Id = $id;

            fn id(&self) -> Self::Id {
                self.id
            }

            fn job(&self) -> &JobId {
                &self.job
            }

            fn get(caller: &Caller, id: Self::Id) -> crate::Result<Self> {
                caller.engine.$noun().get(id)
            }

            fn list(caller: &Caller, filter: Filter) -> crate::Result<Page<Self>> {
                caller.engine.$noun().list(filter)
            }
        }
    )*};
}

of_job! {
    Allocation AllocationId allocations,
    Deployment DeploymentId deployments,
    Evaluation EvaluationId evaluations,
}

impl Caller {
    /// None if the filter names a job or a machine that does not exist.
    pub(super) fn records<R: OfJob>(&self, filter: Filter) -> Items<'_, R> {
        let all = records(filter, |filter| R::list(self, filter));
        Box::new(all.filter(|it| it.as_ref().err().is_none_or(|failure| failure.status != 404)))
    }

    /// The record, if the caller may do that to its job.
    pub(super) fn record<R: OfJob>(&self, action: super::Action, id: R::Id) -> Outcome<R> {
        let record = if_found(R::get(self, id))?.ok_or_else(|| Failure::not_found(R::Id::KIND))?;
        self.require_on(action, record.job()).map(|()| record)
    }

    /// Those that the caller may read and whose ids start with `prefix`, oldest first.
    pub(super) fn by_prefix<'a, R: OfJob>(&'a self, prefix: &'a str, filter: Filter) -> Items<'a, R> {
        let (namespace, after) = (filter.namespace.clone(), filter.after);
        let all = match self
            .api
            .ids
            .candidates(prefix)
            .filter(|_| filter.job.is_none() && filter.machine.is_none())
        {
            Some(ids) => Box::new(ids.into_iter().filter_map(|id| if_found(R::get(self, id)).transpose())),
            None => self.records(filter),
        };
        keep(all, move |it: &R| {
            it.id().number() > after
                && namespace.as_ref().is_none_or(|namespace| *namespace == it.job().namespace)
                && self.api.ids.show(it.id()).starts_with(prefix)
                && self.may_read(it.job())
        })
    }
}

impl Exchange<'_> {
    pub(super) fn filter(&self) -> Outcome<Option<Expression>> {
        Some(self.text("filter")).filter(|it| !it.is_empty()).map(Expression::parse).transpose()
    }

    /// A page of what passes the request's filter. Each item comes with the token of a page that starts with it.
    pub(super) fn page(
        &self,
        items: impl Iterator<Item = Outcome<(String, Value)>>,
        index: Index,
    ) -> Outcome {
        self.page_of(items, self.filter()?, index)
    }

    pub(super) fn page_of(
        &self,
        items: impl Iterator<Item = Outcome<(String, Value)>>,
        filter: Option<Expression>,
        index: Index,
    ) -> Outcome {
        let length = self.number("per_page")?.filter(|it| *it > 0).unwrap_or(u64::MAX);
        // As text, since a long list would take many times that as values.
        let (mut body, mut count, mut next) = (b"[".to_vec(), 0, None);
        for item in items {
            let (token, value) = item?;
            if !filter.as_ref().map_or(Ok(true), |it| it.holds(&value))? {
                continue;
            }
            if count == length {
                next = Some(token);
                break;
            }
            body.extend((count > 0).then_some(b','));
            body.extend(value.to_string().into_bytes());
            count += 1;
        }
        body.push(b']');
        let mut response = Response { body, ..Response::json(Value::Null, index) };
        if let Some(token) = next {
            response.set_header("X-Nomad-NextToken", escape(&token));
        }
        Ok(response)
    }

    /// Puts the items in the order of their tokens that the request asks for, from its token on.
    pub(super) fn in_order<T>(
        &self,
        items: Items<T>,
        token: impl Fn(&T) -> String,
    ) -> Outcome<Vec<(String, T)>> {
        let (from, is_reversed) = (unescape(self.text("next_token"))?, self.flag("reverse")?);
        let mut all = items.map(|it| it.map(|it| (token(&it), it))).collect::<Outcome<Vec<_>>>()?;
        all.retain(|it| from.is_empty() || if is_reversed { it.0 <= from } else { it.0 >= from });
        all.sort_by(|a, b| if is_reversed { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) });
        Ok(all)
    }

    /// The records of the namespace that the request names.
    pub(super) fn in_namespace(&self) -> Filter {
        let mut filter = Filter::all();
        filter.namespace = self.listed_namespace();
        filter
    }

    /// Answers a request for a list of allocations, deployments or evaluations.
    pub(super) fn list<R: OfJob>(
        &self,
        filter: Filter,
        index: Index,
        wanted: impl Fn(&R) -> bool,
        show: impl Fn(&R) -> Outcome<Value>,
    ) -> Outcome {
        let from = self.number("next_token")?;
        let items: Items<R> = if self.flag("reverse")? {
            let is_due = |it: &R| from.is_none_or(|from| it.id().number() <= from);
            let all = Vec::from_iter(keep(self.by_prefix(self.text("prefix"), filter), is_due));
            Box::new(all.into_iter().rev())
        } else {
            self.by_prefix(self.text("prefix"), filter.after(from.unwrap_or(0).saturating_sub(1)))
        };
        self.page(
            keep(items, wanted).map(|it| it.and_then(|it| Ok((it.id().number().to_string(), show(&it)?)))),
            index,
        )
    }
}
