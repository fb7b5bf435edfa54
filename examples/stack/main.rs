//! A shop of six jobs on the local provider: `cargo run --example stack`. See README.md beside this file.

mod files;
mod shop;

use shop::{Result, Shop};

fn main() -> Result<()> {
    env_logger::init();
    let shop = Shop::open()?;
    shop.start()?;
    shop.order("tea")?;
    println!("{} answers {}", shop.url()?, shop.orders()?);

    let traffic = shop.under_requests(|| shop.deploy("api", &[("release", "2")]))?;
    println!("a rollout of the API dropped {} of {} requests", traffic.dropped.len(), traffic.sent);

    shop.deploy("db", &[("release", "2")])?;
    println!("after an update of the database: {}", shop.orders_when_back()?);

    println!("the nightly job saved {}", std::fs::read_to_string(shop.back_up()?)?);
    Ok(())
}
