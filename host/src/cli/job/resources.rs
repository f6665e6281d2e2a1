//! What a job asks the scheduler for, checked before it reaches a script.

use std::fmt;

/// A wall time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WallTime {
    seconds: u64,
}

impl std::str::FromStr for WallTime {
    type Err = String;

    /// Takes only forms with one meaning: schedulers disagree on `30` and people on `1:30`.
    fn from_str(text: &str) -> Result<Self, String> {
        match on_a_clock(text).or_else(|| with_units(text)) {
            Some(seconds @ 1..) => Ok(Self { seconds }),
            _ => {
                Err("a wall time is HH:MM:SS, D-HH:MM:SS, or has units as in 90m, 2h or 1d12h, and is above zero"
                    .into())
            }
        }
    }
}

fn number(digits: &str) -> Option<u64> {
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse::<u32>().ok().map(u64::from))?
}

fn on_a_clock(text: &str) -> Option<u64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let parts: Vec<u64> = clock.split(':').map(number).collect::<Option<_>>()?;
    let [hours, minutes @ ..60, seconds @ ..60] = parts[..] else { return None };
    Some(((number(days)? * 24 + hours) * 60 + minutes) * 60 + seconds)
}

fn with_units(text: &str) -> Option<u64> {
    let (mut rest, mut seconds) = (text, 0);
    for (unit, length) in [('d', 86_400), ('h', 3600), ('m', 60), ('s', 1)] {
        if let Some((count, after)) = rest.split_once(unit) {
            seconds += number(count)? * length;
            rest = after;
        }
    }
    rest.is_empty().then_some(seconds)
}

/// HH:MM:SS, which both schedulers read, with any number of hours.
impl fmt::Display for WallTime {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:02}:{:02}:{:02}", self.seconds / 3600, self.seconds / 60 % 60, self.seconds % 60)
    }
}

/// An amount of host memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Memory {
    pub count: u64,
    /// `m`, `g` or `t`.
    pub unit: char,
}

impl std::str::FromStr for Memory {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        let bare = lower.strip_suffix("ib").or(lower.strip_suffix('b')).unwrap_or(&lower);
        let parse = |unit| Some(Self { count: number(bare.strip_suffix(unit)?).filter(|&count| count > 0)?, unit });
        "mgt".chars().find_map(parse).ok_or("memory is a whole number with a unit, as in 500mb or 32gb".into())
    }
}

/// A name that goes into a directive. No shell reads those, so quoting can't protect them.
pub fn plain_name(text: &str) -> Result<String, String> {
    let plain = text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '@')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-+@".contains(c));
    if plain {
        Ok(text.into())
    } else {
        Err("use letters, digits and . _ - + @, starting with a letter or digit".into())
    }
}

/// Such names with commas between them.
pub fn plain_names(text: &str) -> Result<String, String> {
    text.split(',').try_for_each(|name| plain_name(name).map(drop)).map(|()| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wall_times() {
        for (text, clock) in
            [("1:00:00", "01:00:00"), ("2-01:02:03", "49:02:03"), ("90m", "01:30:00"), ("1d12h", "36:00:00")]
        {
            assert_eq!(text.parse::<WallTime>().unwrap().to_string(), clock);
        }
        for text in ["", "30", "1:30", "1:60:00", "0:00:00", "-1h", "+1h", "1.5h", "30m1h", "99999999999999999999h"] {
            assert!(text.parse::<WallTime>().is_err(), "{text}");
        }
    }

    #[test]
    fn memory() {
        for text in ["32gb", "32G", "32GiB"] {
            assert_eq!(text.parse(), Ok(Memory { count: 32, unit: 'g' }));
        }
        for text in ["32", "0gb", "1.5gb", "gb", "32gb:ngpus=8"] {
            assert!(text.parse::<Memory>().is_err(), "{text}");
        }
    }
}
