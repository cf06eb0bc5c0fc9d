use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

/// A field that takes a number or a percentage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Count(i32),
    Percent(i32),
}

impl TryFrom<&IntOrString> for Amount {
    type Error = &'static str;

    fn try_from(value: &IntOrString) -> Result<Self, Self::Error> {
        match value {
            IntOrString::Int(count @ 1..) => Ok(Self::Count(*count)),
            IntOrString::Int(_) => Err("must be at least 1, or a percentage from 1% to 99%"),
            IntOrString::String(text) => match text.strip_suffix('%').map(str::parse) {
                Some(Ok(percent @ 1..=99)) => Ok(Self::Percent(percent)),
                Some(_) => Err("must be a whole percentage from 1% to 99%"),
                None => Err("must be a number without quotes, or end in %"),
            },
        }
    }
}
