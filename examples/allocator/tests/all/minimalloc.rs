//! The corners of minimalloc's format: gaps, ids that come again, and where the results differ.

use allocator::Trace;

use crate::program::Folder;

fn read(csv: &str) -> Trace {
    Trace::from_csv(csv.as_bytes()).unwrap()
}

/// A buffer of 1,000 bytes from 0 to 20 with `gaps`, beside one of 600 bytes from 4 to 9.
fn with_gaps(upper: &str, gaps: &str) -> Trace {
    read(&format!(
        "lower,{upper},size,gaps\n0,20,1000,{gaps}\n4,9,600,\n"
    ))
}

#[test]
fn a_buffer_is_not_live_in_its_gaps() {
    for (gaps, peak) in [
        ("", 1600),
        ("4-9", 1000),
        ("4-8", 1600),
        ("5-9", 1600),
        ("12-15  6-9 4-6", 1000),
        ("4-6 7-9", 1600),
        ("4-4", 1600),
        ("0-20", 600),
        ("4-9@0:500", 1100),
        ("4-9@200:900", 1300),
        ("4-6@0:450 6-9", 1050),
    ] {
        let trace = with_gaps("upper", gaps);
        let found = (trace.peak_bytes(), trace.buffers().len(), trace.notes());
        assert_eq!(found, (peak, 2, &[][..]), "{gaps}");
    }
}

#[test]
fn under_an_inclusive_end_a_gap_is_inclusive_too() {
    assert_eq!(with_gaps("end", "4-9").peak_bytes(), 1000);
    assert_eq!(with_gaps("end", "4-8").peak_bytes(), 1600);
}

#[test]
fn gaps_that_make_no_sense_leave_the_buffer_live_and_get_a_note() {
    for gaps in [
        "none",
        "9-4",
        "4-21",
        "4-9 8-12",
        "4-9;12-15",
        "4-9@0",
        "4-9@5:2",
        "4-9@0:1001",
        "09-Apr",
    ] {
        let trace = with_gaps("upper", gaps);
        assert_eq!(trace.peak_bytes(), 1600, "{gaps}");
        assert!(trace.notes()[0].starts_with("line 2: these gaps"), "{gaps}");
    }
}

#[test]
fn a_trace_with_gaps_replays_at_its_peak() {
    let csv = b"id,lower,upper,size,gaps\nwide,0,9,800,1-3 5-7@0:100\nx,1,3,800,\ny,5,7,700,\n";
    let report = Folder::with(&[("t.csv", csv)]).run("t.csv --json").json();
    assert!(report["buffers"] == 3 && report["capacity_bytes"] == 800);
}

#[test]
fn an_id_may_come_again_but_not_while_it_is_live() {
    let csv = "id,lower,upper,size\n0xa0,10,20,300\n0xb0,0,30,50\n0xa0,20,30,100\n0xa0,0,8,400\n";
    let trace = read(csv);
    assert_eq!((trace.buffers().len(), trace.peak_bytes()), (4, 450));
    for (times, line) in [("7,9", 5), ("9,11", 2), ("12,13", 2), ("29,40", 4)] {
        let error = Trace::from_csv(format!("{csv}0xa0,{times},1\n").as_bytes()).unwrap_err();
        let expected = format!("line 6: id \"0xa0\" was already used on line {line},");
        assert!(error.to_string().starts_with(&expected), "{error}");
    }
}

#[test]
fn a_result_that_is_not_minimallocs_says_so_once() {
    let csv = b"lower,upper,size,alignment,offset\n0,2,64,64,\n0,2,4,64,0\n0,2,4,64,64\n";
    let outcome = Folder::with(&[("t.csv", csv)]).run("t.csv --json");
    let report = outcome.json();
    assert_eq!(report["peak_bytes"], 192);
    assert_eq!(report["notes"].as_array().unwrap().len(), 2);
    outcome.assert(0, "note: line 3: a size is rounded up");
    outcome.assert(0, "note: line 3: the `offset` column is ignored");

    let error = Trace::from_csv(b"lower,upper,size\n3,3,8\n").unwrap_err();
    assert!(error.cause.contains("minimalloc accepts"), "{error}");
}

#[test]
fn a_code_fence_and_a_name_of_two_lines_are_read_but_stray_quotes_lose_no_row() {
    let trace = read("```csv\nid,lower,upper,size\n\"two\nlines\",0,4,100\nb,2,6,20\n```\n");
    assert_eq!((trace.buffers().len(), trace.peak_bytes()), (2, 120));

    let error = Trace::from_csv(b"id,lower,upper,size\n\"a,0,4,100\n\"b,2,6,20\n").unwrap_err();
    assert_eq!(
        error.to_string(),
        "line 2: a quote is not closed on this line"
    );
}

#[test]
fn a_header_is_found_in_quotes_and_below_many_lines() {
    let rows = "7,0,4,100\n".repeat(2000);
    let error = Trace::from_csv(rows.as_bytes()).unwrap_err();
    assert!(error.cause.contains("there is no header"));
    let trace = read(&format!("{rows}\"Lower\",\" upper \",\"size\"\n0,1,8\n"));
    assert_eq!(trace.peak_bytes(), 8);
}
