use crate::engine::handle::{Handle, Mode};
use crate::model::{Result, Strays};

impl<M: Mode> Handle<M> {
    /// What the runner and the cluster have under this fleet's id and the store does not know, as far
    /// as they have said. It is left alone until the host
    /// [declares the store complete](super::Provisioner::declare_complete). Only the leader answers.
    pub fn strays(&self) -> Result<M::Reply<Strays>> {
        self.between_turns(|context| {
            context.not_leader.clone().map_or(Ok(()), Err)?;
            let (store, controllers) = (context.store(), &context.controllers);
            Ok(Strays {
                complete: store.fleet().complete,
                allocations: controllers.strays.iter().flat_map(|it| it.strays(store)).collect(),
                applications: controllers.applications.iter().flat_map(|it| it.strays(store)).collect(),
            })
        })
    }
}
