//! The words after an operation's name.

use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};

use crate::named::Named;

/// Those of `KEY=VALUE,FLAG,…` that nobody has taken yet.
pub struct Settings<'a>(Vec<&'a str>);

impl<'a> Settings<'a> {
    pub(super) fn of(text: &'a str) -> Self {
        Self(text.split(',').map(str::trim).filter(|word| !word.is_empty()).collect())
    }

    pub(super) fn rest(&self) -> String {
        self.0.join(",")
    }

    fn word(&mut self, key: &str) -> Result<Option<&'a str>> {
        let words: Vec<_> = self.0.extract_if(.., |word| word.split('=').next() == Some(key)).collect();
        ensure!(words.len() < 2, "`{key}` is given twice");
        Ok(words.first().copied())
    }

    /// What follows `key=`.
    pub fn text(&mut self, key: &str) -> Result<Option<&'a str>> {
        let value = |word: &'a str| Some(word.split_once('=')?.1);
        self.word(key)?.map(|word| value(word).with_context(|| format!("`{key}` needs a value: {key}=…"))).transpose()
    }

    /// Whether the bare word is there.
    pub fn flag(&mut self, key: &str) -> Result<bool> {
        let word = self.word(key)?;
        ensure!(word.is_none_or(|word| word == key), "`{key}` takes no value");
        Ok(word.is_some())
    }

    pub fn value<T: FromStr<Err: Display>>(&mut self, key: &str) -> Result<Option<T>> {
        self.text(key)?.map(|text| parse(key, text)).transpose()
    }

    /// A size, which no operand's axis may exceed.
    pub fn size(&mut self, key: &str, default: u64) -> Result<u64> {
        self.text(key)?
            .map_or(Ok(default), |text| crate::spec::side(text).map_err(|why| anyhow!("{key}={text}: {why}")))
    }

    /// Values between slashes, as in `offsets=2/2/5`.
    pub fn list<T: FromStr<Err: Display>>(&mut self, key: &str) -> Result<Option<Vec<T>>> {
        self.text(key)?.map(|text| text.split_terminator('/').map(|text| parse(key, text)).collect()).transpose()
    }

    pub fn named<T: Named>(&mut self, key: &str) -> Result<Option<T>> {
        let names = || T::NAMED.iter().map(|(_, name, _)| *name).collect::<Vec<_>>().join(", ");
        self.text(key)?
            .map(|text| T::named(text).with_context(|| format!("{key}={text}: choose from {}", names())))
            .transpose()
    }
}

fn parse<T: FromStr<Err: Display>>(key: &str, text: &str) -> Result<T> {
    text.parse().map_err(|why| anyhow!("{key}={text}: {why}"))
}
