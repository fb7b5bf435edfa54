//! The six jobs of `examples/stack`, with real processes.

#[path = "../../../examples/stack/files.rs"]
mod files;
#[path = "../../../examples/stack/shop.rs"]
mod shop;

use fleetcore::{Allocation, ClientStatus, Filter, LogRequest};
use shop::{Result, Shop, until};

fn running(shop: &Shop, job: &str) -> Result<Vec<Allocation>> {
    let mut all = shop.engine.allocations().list(Filter::job(job))?.items;
    all.retain(|it| it.status == ClientStatus::Running);
    Ok(all)
}

fn output(shop: &Shop, job: &str) -> Result<String> {
    let mut text = Vec::new();
    for allocation in running(shop, job)? {
        text.extend(shop.engine.allocations().logs(allocation.id, LogRequest::new(job))?.data);
    }
    Ok(String::from_utf8(text)?)
}

#[test]
fn the_stack_serves_through_a_rollout_and_keeps_its_data_through_an_update() -> Result<()> {
    let answer = |release: u32| format!(r#"{{"release": {release}, "orders": ["tea"]}}"#);
    let shop = Shop::open()?;
    shop.start()?;
    shop.order("tea")?;
    assert_eq!(shop.orders()?, answer(1));
    until("the order is shipped", || Ok(output(&shop, "shipper")?.contains("POST /orders 200")))?;
    assert_eq!(running(&shop, "shipper")?.len(), 2);

    let traffic = shop.under_requests(|| shop.deploy("api", &[("release", "2")]))?;
    assert_eq!(traffic.dropped, [""; 0], "of {} requests", traffic.sent);
    assert_eq!(traffic.answers, [answer(1), answer(2)].into());
    assert_eq!(running(&shop, "proxy")?[0].tasks[0].restarts, 0, "a signal was enough");

    let before = running(&shop, "db")?.remove(0);
    shop.deploy("db", &[("release", "2")])?;
    assert_ne!(running(&shop, "db")?[0].id, before.id);
    assert_eq!(output(&shop, "db")?, "release 2\n");
    assert_eq!(shop.orders_when_back()?, answer(2));
    until("both APIs have restarted", || {
        Ok(running(&shop, "api")?.iter().filter(|it| it.tasks[0].restarts > 0).count() == 2)
    })?;

    assert_eq!(std::fs::read_to_string(shop.back_up()?)?, r#"["tea"]"#);
    Ok(())
}
