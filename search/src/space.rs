//! What can be chosen.

use rand::Rng;

/// The index of one choice for each knob.
pub type Point = Vec<usize>;

#[derive(Clone, Debug, PartialEq)]
pub struct Knob {
    /// Each choice's number, where it has one. Choices with numbers are ordered by them.
    pub numbers: Vec<Option<f64>>,
    /// The baseline's choice.
    pub start: usize,
    /// The log-gain expected of leaving the start, before anything is measured.
    pub hope: f64,
    pub risk: Risks,
}

/// The chances that a knob breaks a launch, before anything is measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Risks {
    pub alone: f64,
    pub with_another: f64,
}

impl Knob {
    pub fn choices(&self) -> usize {
        self.numbers.len()
    }

    /// Each choice's place among the distinct numbers.
    pub(crate) fn ranks(&self) -> Vec<Option<usize>> {
        let mut sorted: Vec<f64> = self.numbers.iter().flatten().copied().collect();
        sorted.sort_by(f64::total_cmp);
        sorted.dedup();
        self.numbers.iter().map(|&number| sorted.iter().position(|&other| Some(other) == number)).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Space {
    pub knobs: Vec<Knob>,
}

impl Space {
    pub fn start(&self) -> Point {
        self.knobs.iter().map(|knob| knob.start).collect()
    }

    /// The number of points, which can be beyond any integer.
    pub fn size(&self) -> f64 {
        self.knobs.iter().map(|knob| knob.choices() as f64).product()
    }

    /// The knobs on which a point leaves the start.
    pub fn changes<'a>(&'a self, point: &'a Point) -> impl Iterator<Item = usize> + 'a {
        (0..point.len()).filter(|&knob| point[knob] != self.knobs[knob].start)
    }

    /// The point with one knob back at its start.
    pub fn without(&self, point: &Point, knob: usize) -> Point {
        with(point, knob, self.knobs[knob].start)
    }

    pub(crate) fn without_hope(&self) -> Self {
        Self { knobs: self.knobs.iter().map(|knob| Knob { hope: 0.0, ..knob.clone() }).collect() }
    }

    pub(crate) fn hope(&self, point: &Point) -> f64 {
        self.changes(point).map(|knob| self.knobs[knob].hope).sum()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = Point> {
        (0..self.size() as usize).map(|mut rest| {
            let digit = |knob: &Knob| {
                let choice = rest % knob.choices();
                rest /= knob.choices();
                choice
            };
            self.knobs.iter().map(digit).collect()
        })
    }

    /// The points that differ in one knob.
    pub(crate) fn neighbours<'a>(&'a self, point: &'a Point) -> impl Iterator<Item = Point> + 'a {
        self.knobs.iter().enumerate().flat_map(move |(index, knob)| {
            let others = (0..knob.choices()).filter(move |&choice| choice != point[index]);
            others.map(move |choice| with(point, index, choice))
        })
    }

    /// The point with about this share of its knobs drawn afresh.
    pub(crate) fn shake(&self, point: &Point, share: f64, rng: &mut impl Rng) -> Point {
        let draw = |(knob, &kept): (&Knob, &usize)| {
            if rng.random_bool(share) { rng.random_range(0..knob.choices()) } else { kept }
        };
        self.knobs.iter().zip(point).map(draw).collect()
    }
}

fn with(point: &Point, knob: usize, choice: usize) -> Point {
    let mut point = point.clone();
    point[knob] = choice;
    point
}
