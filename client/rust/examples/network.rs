//! A rank as it is written for ibverbs-rs, but for the import: `network FILE RANK NUMBER [MS]`.

use rdma_rendezvous::network::{ExchangeConfig, Exchanger, RawNetworkConfig};
use serde::{Deserialize, Serialize};
use std::{env, error::Error, fs, process, time::Duration};

#[derive(Clone, Serialize, Deserialize)]
struct Endpoint {
    num: u64,
    lid: u16,
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (file, rank, number, rest) = match arguments.as_slice() {
        [file, rank, number, rest @ ..] => (file, rank.parse()?, number.parse()?, rest),
        _ => return Err("usage: network FILE RANK NUMBER [TIMEOUT_MS]".into()),
    };
    let network = serde_json::from_str::<RawNetworkConfig>(&fs::read_to_string(file)?)?.build()?;
    let mut config = ExchangeConfig::default();
    if let Some(timeout) = rest.first() {
        config.exchange_timeout = Duration::from_millis(timeout.parse()?);
    }

    let mine = Endpoint {
        num: number,
        lid: 1,
    };
    match Exchanger::await_exchange_all(rank, &network, &mine, &config) {
        Ok(all) => println!("{}", serde_json::to_string(&all)?),
        Err(error) => {
            eprintln!("{error}\nranks at fault: {:?}", error.ranks());
            process::exit(1);
        }
    }
    Ok(())
}
