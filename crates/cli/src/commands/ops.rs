use std::collections::BTreeMap;
use std::io::Write;
use std::time::{Duration, Instant};

use etalon_engine::{BackendRequest, BackendSet, Error, Support, support, with_user_ops};
use etalon_host::Launcher;
use etalon_ops::{Fallback, Group, Interface, Member, Op, Param};
use etalon_reference::{BOUND_SYMBOLS, bound_in_words};
use serde_json::{Map, Value, json};

use super::stages::registry;
use crate::args::{Format, OpsArgs};
use crate::terminal;

/// A backend that takes longer to answer is named on stderr.
const PATIENCE: Duration = Duration::from_secs(3);

/// For each backend, its label and what it says of each op.
type Matrix = Vec<(String, Vec<Support>)>;

pub fn ops(launcher: &Launcher, args: &OpsArgs) -> anyhow::Result<()> {
    let registry =
        registry(launcher, &args.op_files, &args.backends.backend, args.backends.timeout)?;
    let launcher = &with_user_ops(launcher, &registry);
    let ops = match &args.op {
        Some(name) => vec![registry.find(name)?],
        None => registry.iter().collect(),
    };
    let wanted = BackendRequest {
        specs: args.backends.backend.clone(),
        folders: args.backends.plugins.folders(launcher),
        ..BackendRequest::default()
    };
    let mut backends = BackendSet::find(launcher, &wanted)?;
    if let Some((backend, reason)) = backends.missing.pop_first() {
        return Err(Error::Missing { backend, reason }.into());
    }
    let mut matrix = Matrix::new();
    for choice in &backends.choices {
        let label = choice.label();
        let started = Instant::now();
        let mut is_told = false;
        let mut progress = || {
            if started.elapsed() > PATIENCE && !std::mem::replace(&mut is_told, true) {
                terminal::say(
                    "progress",
                    &format!(
                        "{label} is slow to say what it supports; a plugin that compiles in `prepare` can answer through the table `support.1`"
                    ),
                );
            }
        };
        match support(
            launcher,
            choice,
            &ops,
            Duration::from_secs_f64(args.backends.timeout),
            &mut progress,
        )? {
            Ok(found) => matrix.push((label.to_owned(), found)),
            Err(why) => {
                terminal::say("skipped", &format!("{label}: {why}; ask it with -b {label}"))
            }
        }
    }
    for (label, all) in &matrix {
        if let Some(failure) = all.iter().find_map(|support| support.failure.as_ref()) {
            terminal::warn(format!("{label}: {failure}"));
        }
    }
    let text = match (args.output.format, &args.op) {
        (Format::Json, _) => return Ok(terminal::print_json(&as_json(&ops, &matrix))?),
        (Format::Table, None) => overview(&ops, &matrix),
        (Format::Table, Some(_)) => details(ops[0], &matrix),
    };
    Ok(terminal::print(|out| writeln!(out, "{text}"))?)
}

fn words<T: ToString>(items: &[T]) -> Vec<String> {
    items.iter().map(T::to_string).collect()
}

fn totals(ops: &[&Op]) -> BTreeMap<Group, usize> {
    let mut totals = BTreeMap::new();
    ops.iter().flat_map(|op| op.groups).for_each(|&group| *totals.entry(group).or_default() += 1);
    totals
}

fn default(param: &Param) -> Option<&'static str> {
    match param.fallback {
        Fallback::Required => None,
        Fallback::Is(text) | Fallback::Derived(text) => Some(text),
    }
}

fn cell(support: &Support) -> String {
    match (&support.dtypes[..], &support.failure) {
        ([], None) => "-".to_owned(),
        ([], Some(_)) => "failed".to_owned(),
        (dtypes, _) => words(dtypes).join(" "),
    }
}

fn as_json(ops: &[&Op], matrix: &Matrix) -> Value {
    let param = |p: &Param| json!({"name": p.name, "values": p.kind.to_string(), "default": default(p), "about": p.about});
    let op = |(index, op): (usize, &&Op)| {
        let backends =
            matrix.iter().map(|(label, all)| (label.clone(), json!(words(&all[index].dtypes))));
        json!({
            "name": op.name,
            "hash": op.hash(),
            "group": op.groups[0].to_string(),
            "groups": words(op.groups),
            "synonyms": op.synonyms,
            "about": op.about,
            "bound": bound_in_words(op),
            "params": op.params.iter().map(param).collect::<Value>(),
            "backends": backends.collect::<Map<_, _>>(),
        })
    };
    let groups: Map<_, _> =
        totals(ops).into_iter().map(|(group, count)| (group.to_string(), json!(count))).collect();
    json!({"ops": ops.iter().enumerate().map(op).collect::<Value>(), "total": ops.len(), "groups": groups})
}

fn overview(ops: &[&Op], matrix: &Matrix) -> String {
    let header: Vec<_> = ["op", "group", "hash"]
        .into_iter()
        .chain(matrix.iter().map(|(label, _)| label.as_str()))
        .collect();
    let row = |(index, op): (usize, &&Op)| {
        let own = [op.name.to_owned(), op.groups[0].to_string(), op.hash().to_string()];
        own.into_iter().chain(matrix.iter().map(|(_, all)| cell(&all[index]))).collect()
    };
    let totals: Vec<_> =
        totals(ops).iter().map(|(group, count)| format!("{group} {count}")).collect();
    let table = terminal::table(&header, ops.iter().enumerate().map(row));
    format!("{table}\n\n{} ops, by group:\n{}", ops.len(), totals.join(", "))
}

fn details(op: &'static Op, matrix: &Matrix) -> String {
    let mut lines = vec![format!("{}: {}", op.name, op.about), format!("hash: {}", op.hash())];
    lines.push(format!("groups: {}", words(op.groups).join(", ")));
    lines
        .extend((!op.synonyms.is_empty()).then(|| format!("synonyms: {}", op.synonyms.join(", "))));
    let params = op.params.iter().map(|p| {
        words(&[p.name, &p.kind.to_string(), default(p).unwrap_or("(required)"), p.about])
    });
    let shorthands = op
        .shorthands
        .iter()
        .map(|(name, means)| words::<&str>(&[name, "", "", &format!("sets {}", means.join(", "))]));
    let params =
        terminal::table(&["parameter", "values", "default", "meaning"], params.chain(shorthands));
    let backends = terminal::table(
        &["backend", "dtypes"],
        matrix.iter().map(|(label, all)| vec![label.clone(), cell(&all[0])]),
    );
    let steps = op.interfaces().into_iter().map(|Interface { example, members }| {
        let rows = members.iter().map(|member| words(&member.cells()));
        format!(
            "A step, such as that of {}:\n{}\n\n",
            example.id(),
            terminal::table(&Member::HEADINGS, rows)
        )
    });
    let bound = terminal::table(
        &["error bound"],
        [vec![bound_in_words(op)], vec![BOUND_SYMBOLS.to_owned()]],
    );
    format!("{}\n\n{params}\n\n{}{bound}\n\n{backends}", lines.join("\n"), String::from_iter(steps))
}
