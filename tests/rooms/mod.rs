//! Shared rooms.

mod browser;
mod http;
mod reviewing;

use crate::support::*;

/// Its view, full and owner links.
fn share(world: &World, subject: &str) -> [String; 3] {
    let urls = world.cwctl(["share", subject]).json().each("links", "url");
    let new: Vec<_> = urls.iter().filter_map(|it| it.as_str().map(str::to_owned)).collect();
    new.try_into().unwrap()
}

fn address(link: &str) -> &str {
    link.split('/').nth(2).unwrap()
}

fn secret(link: &str) -> &str {
    link.split_once('#').unwrap().1
}
