use super::Services;
use crate::engine::handle::Mode;
use crate::model::{
    NameFilter, NamePage, Page, Result, ServiceInstance, ServiceInstanceFilter, ServiceSummary,
};

impl<M: Mode> Services<'_, M> {
    /// A page of the names that have an instance, each with its instances' tags.
    pub fn list(&self, filter: NameFilter) -> Result<M::Reply<NamePage<ServiceSummary>>> {
        self.0.query(move |store| Ok(store.list_services(&filter)))
    }

    /// A page of a service's instances, by allocation, whatever their checks say. An unknown name has none.
    pub fn instances(
        &self,
        namespace: &str,
        name: &str,
        filter: ServiceInstanceFilter,
    ) -> Result<M::Reply<Page<ServiceInstance>>> {
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        self.0.query(move |store| Ok(store.list_instances(&namespace, &name, &filter)))
    }
}
