//! Counting how much of each request fits.

use std::time::Duration;

use super::values::DEFAULT_TIME_LIMIT;
use super::{Answer, Error, State};
use crate::cluster::Cluster;
use crate::deadline::Deadline;
use crate::input::{self, InputError, Source};
use crate::report::{html, study as report};
use crate::study::{self, Meter};

/// The flags of `scarve capacity`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CapacityOptions {
    /// After this long the counts are those reached so far. The default is 30 seconds.
    pub time_limit: Duration,
    /// Also counts what fits from this time, such as `now+7days`, as `--by` does.
    pub by: Option<String>,
}

impl Default for CapacityOptions {
    fn default() -> Self {
        Self { time_limit: DEFAULT_TIME_LIMIT, by: None }
    }
}

/// The library shows no progress.
struct Unwatched;

impl Meter for Unwatched {
    fn expect(&self, _pieces: usize) {}

    fn finish(&self, _pieces: usize) {}
}

impl State {
    /// Counts how many copies of each request in the text of a request file fit. Errors call it
    /// `name`.
    pub fn capacity(
        &self,
        name: &str,
        requests: &str,
        options: &CapacityOptions,
    ) -> Result<Capacity<'_>, Error> {
        self.capacity_of_source(&Source::new(name, requests), options, &Unwatched).map_err(Error)
    }

    pub(crate) fn capacity_of_source(
        &self,
        source: &Source,
        options: &CapacityOptions,
        meter: &dyn Meter,
    ) -> Result<Capacity<'_>, InputError> {
        let cluster = &self.cluster;
        let deadline = Deadline::after(options.time_limit);
        let batch = input::read_hypothetical_requests(source, cluster)?;
        let date = options.by.as_deref().map(|text| input::study::future(text, cluster));
        let date = date.transpose().map_err(|cause| InputError::new("--by", cause))?;
        Ok(Capacity { cluster, result: study::capacity(cluster, &batch, date, deadline, meter) })
    }
}

/// How much of each request fits.
#[derive(Debug)]
pub struct Capacity<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) result: study::Capacity,
}

/// How many copies of one request fit today, without the file's other requests.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Count {
    /// The name of the request.
    pub request: String,
    /// There are commands for so many.
    pub copies: usize,
    /// It is proved that no more than so many fit.
    pub upper_bound: usize,
}

impl Capacity<'_> {
    /// Whether a copy of any request fits today.
    pub fn answer(&self) -> Answer {
        match self.result.answer() {
            study::Answer::Yes => Answer::Yes,
            study::Answer::No => Answer::No,
            study::Answer::Unknown => Answer::Unknown,
        }
    }

    /// One count for each request, in the order of the file.
    pub fn counts(&self) -> Vec<Count> {
        let today = &self.result.views[0];
        let count = |found: &study::Count| Count {
            request: found.requests[0].clone(),
            copies: found.copies,
            upper_bound: found.upper_bound,
        };
        today.shapes.iter().map(count).collect()
    }

    /// What `scarve capacity` prints.
    pub fn to_text(&self) -> String {
        report::capacity::text(self.cluster, &self.result)
    }

    /// What `scarve capacity --format json` prints.
    pub fn to_json(&self) -> String {
        report::json::capacity(self.cluster, &self.result)
    }

    /// What `scarve capacity --format csv` prints.
    pub fn to_csv(&self) -> String {
        report::csv::capacity(self.cluster, &self.result)
    }

    /// What `scarve capacity --format html` prints.
    pub fn to_html(&self) -> String {
        html::capacity(self.cluster, &self.result)
    }
}
