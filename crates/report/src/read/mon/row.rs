//! One row of `profile.mon`: `device,queue,name,start,end`, and for a kernel `[shared,]n,counters`.

/// Newer runtimes put the group of shared counters before the count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Layout {
    Old,
    New,
}

#[derive(Debug, PartialEq)]
pub(super) struct Row<'a> {
    pub device: u64,
    pub queue: u64,
    pub name: &'a str,
    pub start: u64,
    /// 0 in a snapshot of a running kernel.
    pub end: u64,
    /// The rest of the row.
    tail: &'a str,
}

fn number(field: Option<&str>, what: &str) -> Result<u64, String> {
    let field = field.ok_or_else(|| format!("the row ends before its {what}"))?;
    field
        .trim()
        .parse()
        .map_err(|_| format!("expected a number as its {what}, but found {field:.32?}"))
}

impl<'a> Row<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let mut fields = text.strip_suffix(',').unwrap_or(text).splitn(6, ',');
        let (device, queue) = (number(fields.next(), "device")?, number(fields.next(), "queue")?);
        let name = fields.next().map(str::trim).filter(|name| !name.is_empty());
        let name = name.ok_or("the row has no name")?;
        let (start, end) = (number(fields.next(), "start")?, number(fields.next(), "end")?);
        if end != 0 && end < start {
            return Err(format!("it ends at {end}, before its start at {start}"));
        }
        Ok(Self { device, queue, name, start, end, tail: fields.next().unwrap_or_default() })
    }

    /// Work other than a kernel has a name that starts with a dot.
    pub fn transfer(&self) -> Option<&'a str> {
        let name = self.name.strip_prefix('.')?;
        Some(name.strip_prefix("mem_transfer_").unwrap_or(name))
    }

    /// The number of counters under the old layout and under the new, where the row fits it.
    pub fn counts(&self) -> [Option<usize>; 2] {
        let commas = self.tail.bytes().filter(|&byte| byte == b',').count();
        let mut fields = self.tail.split(',').map(|field| field.trim().parse::<i64>().ok());
        let (first, second) = (fields.next().flatten(), fields.next().flatten());
        let is_new = matches!(first, Some(-1..=3)) && second == Some(commas as i64 - 1);
        [(first == Some(commas as i64)).then_some(commas), is_new.then(|| commas.saturating_sub(1))]
    }

    /// Fills `counters`, and returns whether they are a group of shared counters.
    pub fn counters(&self, layout: Layout, counters: &mut Vec<u64>) -> Result<bool, String> {
        let mut fields = self.tail.split(',');
        let shared = if layout == Layout::New { fields.next().map(str::trim) } else { None };
        if let Some(group) = shared.filter(|group| !["-1", "0", "1", "2", "3"].contains(group)) {
            return Err(format!("expected -1 to 3 as its shared group, but found {group:.32?}"));
        }
        let stated = number(fields.next().filter(|field| !field.is_empty()), "count")?;
        counters.clear();
        for field in fields {
            counters.push(number(Some(field), "counter")?);
        }
        match counters.len() {
            found if found as u64 == stated => Ok(shared.is_some_and(|group| group != "-1")),
            found => Err(format!("it states {stated} counters, but has {found}")),
        }
    }
}
