//! JUnit's XML: a test suite for each backend, and a test case for each result.

use std::io::{self, Write};
use std::path::Path;

use etalon_results::{Record, Run, State, Status, read_records, read_run};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::notes::failure;
use crate::table::labels;
use crate::text::printable;

/// XML can hold no control character, and neither of these two.
fn text(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(printable).collect();
    lines.join("\n").replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}")
}

/// The element that says why a result did not pass.
fn element(status: Status) -> Option<&'static str> {
    match status {
        Status::Ok => None,
        Status::Unchecked | Status::Unsupported => Some("skipped"),
        Status::Wrong => Some("failure"),
        Status::Crashed | Status::Timeout | Status::Error => Some("error"),
    }
}

/// Writes a stored run. Whatever kept it from testing all that it should is an error of its own, so
/// that a reader of the file alone never sees green. `shortfalls` are those that the run does not store.
pub fn write_junit(folder: &Path, shortfalls: &[String], out: &mut impl Write) -> io::Result<()> {
    let run = read_run(folder).map_err(io::Error::other)?;
    let missing =
        run.missing.iter().map(|(backend, reason)| format!("{backend} is missing: {reason}"));
    let cut_short = (run.state != State::Complete).then(|| "the run was cut short".to_owned());
    let gap = |reason: String| Record {
        case: reason.clone(),
        op: "run".into(),
        backend: "etalon".into(),
        reason: Some(reason),
        ..Record::default()
    };
    let gaps: Vec<_> =
        missing.chain(cut_short).chain(shortfalls.iter().cloned()).map(gap).collect();

    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attribute(("name", "etalon")).write_inner_content(
        |xml| {
            for label in labels(&run) {
                suite(xml, &run, label, || {
                    let all = read_records(folder).map_err(io::Error::other)?;
                    let own = all.filter(move |record| {
                        !record.as_ref().is_ok_and(|record| record.backend != label)
                    });
                    Ok(own.map(|record| record.map_err(io::Error::other)))
                })?;
            }
            if gaps.is_empty() {
                Ok(())
            } else {
                suite(xml, &run, "etalon", || Ok(gaps.iter().cloned().map(Ok)))
            }
        },
    )?;
    writeln!(out)
}

/// `records` is called twice, since the counts come before the cases.
fn suite<W: Write, I: Iterator<Item = io::Result<Record>>>(
    xml: &mut Writer<W>,
    run: &Run,
    name: &str,
    records: impl Fn() -> io::Result<I>,
) -> io::Result<()> {
    let elements =
        records()?.map(|record| Ok(element(record?.status))).collect::<io::Result<Vec<_>>>()?;
    let count =
        |name| elements.iter().filter(|element| **element == Some(name)).count().to_string();
    let attributes = [
        ("name", text(name)),
        ("tests", elements.len().to_string()),
        ("failures", count("failure")),
        ("errors", count("error")),
        ("skipped", count("skipped")),
    ];
    let attributes = attributes.iter().map(|(key, value)| (*key, value.as_str()));
    let cases = |xml: &mut Writer<W>| records()?.try_for_each(|record| case(xml, run, &record?));
    xml.create_element("testsuite").with_attributes(attributes).write_inner_content(cases).map(drop)
}

fn case<W: Write>(xml: &mut Writer<W>, run: &Run, record: &Record) -> io::Result<()> {
    // Readers tell test cases apart by name alone.
    let threads = if run.threads.len() > 1 {
        format!(" threads={}", record.threads_requested)
    } else {
        String::new()
    };
    let (class, name) =
        (text(&format!("{}.{}", record.backend, record.op)), text(&record.case) + &threads);
    let case =
        xml.create_element("testcase").with_attributes([("classname", &*class), ("name", &*name)]);
    let Some(element) = element(record.status) else { return case.write_empty().map(drop) };
    let message =
        text(record.reason.as_deref().unwrap_or_default().lines().next().unwrap_or_default());
    case.write_inner_content(|xml| {
        let why = xml.create_element(element).with_attribute(("message", &*message));
        if record.status.is_failure() {
            let details = text(&failure(record, 100));
            why.with_attribute(("type", record.status.word()))
                .write_text_content(BytesText::new(&details))
                .map(drop)
        } else {
            why.write_empty().map(drop)
        }
    })
    .map(drop)
}
