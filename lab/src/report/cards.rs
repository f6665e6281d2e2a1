//! Result files, merged by the card that they were measured on.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::primitives::Primitive;
use crate::profile::Profile;
use crate::results::{Comparison, FORMAT, LabFile, Machine, Record, ResultFile, device_label, read_json};
use crate::timeline::Schedule;

/// Everything measured on one kind of card.
#[derive(Default)]
pub struct Card {
    pub device: String,
    pub conditions: Conditions,
    pub machine: Option<Machine>,
    pub commands: Vec<String>,
    pub records: Vec<Record>,
    pub primitives: Vec<Primitive>,
    pub profiles: Vec<Profile>,
    pub schedules: Vec<Schedule>,
    pub comparisons: Vec<Comparison>,
}

/// What sets runs on one card apart, so that their speeds are never mixed.
#[derive(Clone, Default, PartialEq)]
pub struct Conditions {
    pub hot: bool,
    /// α and β, unless they are 1 and 0.
    factors: Option<[f32; 2]>,
    /// The card that was planned for, if an earlier file of this card has another.
    target: Option<String>,
}

impl Card {
    pub fn title(&self) -> String {
        let Conditions { hot, factors, target } = &self.conditions;
        let words = [
            hot.then(|| "hot cache".to_owned()),
            factors.map(|[alpha, beta]| format!("α {alpha}, β {beta}")),
            target.as_ref().map(|target| format!("planned for {target}")),
        ];
        words.into_iter().flatten().fold(self.device.clone(), |title, words| format!("{title}, {words}"))
    }
}

pub struct Collection {
    pub cards: Vec<Card>,
    /// What was planned and is not in the files, a sentence each.
    pub missing: Vec<String>,
}

impl Collection {
    pub fn read(paths: &[PathBuf]) -> Result<Collection> {
        let mut collection = Collection { cards: Vec::new(), missing: Vec::new() };
        let mut arrays = Arrays::default();
        for path in paths {
            let added = collection.add(path, &mut arrays);
            added.with_context(|| format!("cannot read the results in {}", path.display()))?;
        }
        collection.missing.extend(arrays.gaps());
        for card in &mut collection.cards {
            keep_latest(&mut card.records, |record| (record.case.clone(), record.accuracy.is_some()));
            keep_latest(&mut card.primitives, |primitive| primitive.name.clone());
            keep_latest(&mut card.profiles, |profile| profile.name());
            keep_latest(&mut card.schedules, |schedule| schedule.name.clone());
            keep_latest(&mut card.comparisons, Comparison::title);
            keep_latest(&mut card.commands, String::clone);
        }
        Ok(collection)
    }

    fn add(&mut self, path: &Path, arrays: &mut Arrays) -> Result<()> {
        let value = read_json(path)?;
        match value["kind"].as_str().filter(|_| value["format"] == FORMAT) {
            Some("primitives") => self.add_lab(value, |card| &mut card.primitives),
            Some("profile") => self.add_lab(value, |card| &mut card.profiles),
            Some("timeline") => self.add_lab(value, |card| &mut card.schedules),
            Some("peers") => {
                self.add_lab(value, |card| &mut card.comparisons)?;
                self.cards.iter().flat_map(|card| &card.comparisons).try_for_each(Comparison::require_sound)
            }
            Some("bench" | "accuracy") => self.add_bench(path, ResultFile::from_json(value)?, arrays),
            // `timeline` leaves its trace beside its result, where `*.json` finds it.
            None if value.get("traceEvents").is_some() => {
                note!("passing over {}, which is a trace for Perfetto", path.display());
                Ok(())
            }
            _ => {
                let format = value["format"].as_u64().unwrap_or(0);
                ensure!(format <= FORMAT, "it has format {format} and this oxgemm reads {FORMAT}; update oxgemm");
                anyhow::bail!(
                    "it is not a result file of bench, accuracy, primitives, profile or timeline; their --out writes one"
                )
            }
        }
    }

    fn add_lab<T: DeserializeOwned>(&mut self, value: Value, place: fn(&mut Card) -> &mut Vec<T>) -> Result<()> {
        let file: LabFile<T> = serde_json::from_value(value).context("it is damaged")?;
        let card = self.card(&file.device, Conditions::default());
        card.commands.push(file.command);
        place(card).extend(file.results);
        Ok(())
    }

    fn add_bench(&mut self, path: &Path, file: ResultFile, arrays: &mut Arrays) -> Result<()> {
        arrays.add(&file);
        if let Some(first) = file.pending.first() {
            let (path, count) = (path.display(), file.pending.len());
            self.missing.push(format!(
                "{path} is unfinished, missing {count} of its cases from {first} on; `--resume` runs them"
            ));
        }
        let (device, settings) = (device_label(&file.machine.backend, &file.machine.device), &file.settings);
        let earlier = self.cards.iter().filter(|card| card.device == device).find_map(|card| card.machine.as_ref());
        let conditions = Conditions {
            hot: !settings.is_cold(),
            factors: Some([settings.alpha, settings.beta]).filter(|&factors| factors != [1.0, 0.0]),
            target: earlier.filter(|it| it.target != file.machine.target).map(|_| file.machine.target.clone()),
        };
        let card = self.card(&device, conditions);
        card.commands.push(file.command);
        card.machine = Some(file.machine);
        // A run of all the planner's candidates shows as the one that the planner takes.
        card.records.extend(file.results.into_iter().filter(|record| record.candidate.is_none_or(|place| place == 0)));
        Ok(())
    }

    fn card(&mut self, device: &str, conditions: Conditions) -> &mut Card {
        let known = self.cards.iter().position(|card| card.device == device && card.conditions == conditions);
        let index = known.unwrap_or_else(|| {
            self.cards.push(Card { device: device.to_owned(), conditions, ..Card::default() });
            self.cards.len() - 1
        });
        &mut self.cards[index]
    }
}

/// Of items with one key, keeps the last, in the place of the first.
fn keep_latest<T, K: Eq + std::hash::Hash>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    let mut places = HashMap::new();
    for item in std::mem::take(items) {
        match *places.entry(key(&item)).or_insert(items.len()) {
            place if place < items.len() => items[place] = item,
            _ => items.push(item),
        }
    }
}

/// The parts of job arrays that were seen.
#[derive(Default)]
struct Arrays {
    /// The parts present, by the array's kind of card and its number of parts.
    parts: BTreeMap<(Option<String>, usize), BTreeSet<usize>>,
    groups: BTreeSet<String>,
}

impl Arrays {
    fn add(&mut self, file: &ResultFile) {
        let (index, count) = file.shard.map_or((1, 1), |shard| (shard.index, shard.count));
        self.parts.entry((file.group.clone(), count)).or_default().insert(index);
        self.groups.extend(file.groups.iter().cloned());
    }

    fn gaps(&self) -> Vec<String> {
        const NAMED: usize = 20;
        let is_absent = |group: &&String| self.parts.keys().all(|(seen, _)| seen.as_ref() != Some(group));
        let mut gaps: Vec<_> =
            self.groups.iter().filter(is_absent).map(|group| format!("missing: every part for {group}")).collect();
        for ((group, count), present) in self.parts.iter().filter(|((_, count), present)| present.len() < *count) {
            let absent = (1..=*count).filter(|index| !present.contains(index)).take(NAMED);
            let absent: Vec<_> = absent.map(|index| index.to_string()).collect();
            let more = if count - present.len() > NAMED { ", …" } else { "" };
            let noun = if absent.len() == 1 { "part" } else { "parts" };
            let group = group.as_ref().map(|group| format!(" for {group}")).unwrap_or_default();
            gaps.push(format!("missing: {noun} {}{more} of {count}{group}", absent.join(", ")));
        }
        gaps
    }
}
