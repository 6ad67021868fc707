//! What a recording says of its program and of its other calls. Each fact is a comment of one cell below the table, so it
//! survives a spreadsheet, and is never taken for a formula.

use etalon_results::{OtherCalls, ProgramInfo, WorkloadInfo};

/// The comments for a workload.
pub(super) fn write(WorkloadInfo { program, other_calls, .. }: &WorkloadInfo) -> Vec<String> {
    let mut facts = Vec::new();
    if let Some(ProgramInfo { command, ns, library, symbols, threads, callers }) = program {
        facts.extend([("program", command.clone()), ("program_ns", format!("{ns:.0}"))]);
        facts.extend(library.iter().map(|file| ("library", file.clone())));
        facts.extend(threads.iter().map(|count| ("threads", count.to_string())));
        facts.extend([("callers", format!("{callers:.2}")), ("symbols", symbols.join(" "))]);
    }
    let other = |OtherCalls { routine, count, ns }: &_| {
        ("no op", format!("{count} calls in {ns:.0} ns of {routine}"))
    };
    facts.extend(other_calls.iter().map(other));
    facts.iter().map(|(key, value)| format!("# {key}: {value}")).collect()
}

/// Takes in the facts among some comments. A program counts only with its time.
pub(super) fn read(comments: &[String]) -> Result<WorkloadInfo, String> {
    let (mut program, mut other_calls) =
        (ProgramInfo { callers: 1.0, ..ProgramInfo::default() }, Vec::new());
    let positive = |text: &str| text.parse().ok().filter(|own: &f64| own.is_normal() && *own > 0.0);
    let mut programs = 0;
    for (key, value) in
        comments.iter().filter_map(|comment| comment.strip_prefix('#')?.split_once(':'))
    {
        let value = value.trim();
        match &*key.trim().to_lowercase() {
            "program" => program.command = value.to_owned(),
            "program_ns" => {
                program.ns = positive(value).ok_or("`# program_ns` must be a number over 0")?;
                programs += 1;
            }
            "library" => program.library = Some(value.to_owned()),
            "threads" => program.threads = value.parse().ok().filter(|&count| count > 0),
            "callers" => program.callers = positive(value).unwrap_or_default().max(1.0),
            "symbols" => program.symbols = value.split_whitespace().map(str::to_owned).collect(),
            "no op" => other_calls.extend(other(value)),
            _ => {}
        }
    }
    // Recordings that were joined are still a workload, but of no one program.
    Ok(WorkloadInfo {
        program: Some(program).filter(|_| programs == 1),
        other_calls,
        ..WorkloadInfo::default()
    })
}

fn other(text: &str) -> Option<OtherCalls> {
    let (count, rest) = text.split_once(" calls in ")?;
    let (ns, routine) = rest.split_once(" ns of ")?;
    Some(OtherCalls {
        routine: routine.to_owned(),
        count: count.parse().ok()?,
        ns: ns.parse::<u64>().ok()? as f64,
    })
}
