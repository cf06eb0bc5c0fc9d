/// One word for the sentence in `stadion.dev/route-problem`, for metrics. The first clue that matches decides.
pub fn problem_kind(sentence: &str) -> &'static str {
    let starts = [
        ("metadata.", "annotation"),
        ("spec.", "annotation"),
        ("octops.io/", "annotation"),
        ("the label ", "disabled"),
    ];
    let clues = [
        ("was refused", "refused"),
        ("keeps changing", "contested"),
        ("is already routed", "clash"),
        ("the Certificate ", "certificate"),
        ("the HTTPRoute is not", "gateway"),
        ("the Gateway ", "gateway"),
        ("the proxy answers", "probe"),
        ("no answer for", "probe"),
        ("the container ", "endpoint"),
        ("no pod", "endpoint"),
        ("the Service has no", "endpoint"),
        ("also leads to", "endpoint"),
    ];
    let by_start = starts.into_iter().find(|(start, _)| sentence.starts_with(start));
    by_start.or_else(|| clues.into_iter().find(|(clue, _)| sentence.contains(clue))).map_or("pending", |(_, kind)| kind)
}
