//! The vocabulary of synthetic prompts.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Words so common that, after a space, each is one token in the usual tokenizers.
pub const WORDS: &str = "able about above after again air all also always among and animal answer area around back \
    bank base before begin best better big bird black blue boat body book both box bring build call car care carry \
    case center change check child city class clean clear close cold color come common country course cover cross \
    cut dark day deep do dog door down draw drive dry early earth east easy end enough even ever every eye face fact \
    fall family far farm fast field figure find fine fire first fish floor fly follow food foot force form free \
    friend front full game garden give glass go gold good great green ground group grow half hand hard head hear \
    heat help high hold home horse hot hour house idea island just keep kind king know land large last late lead \
    learn leave left letter life light line list little live long look love low main make map mark market mean mind \
    money month moon more morning move music name near need never new next night north note now number ocean often \
    old only open order other over page paper park part pass past people picture piece place plan plant play point \
    power press pull question quick rain read ready real red rest right river road rock room round rule run same \
    say school sea second see serve set shape ship short show side simple sleep slow small snow song soon sound \
    south space stand star start state stay step still stone stop story street strong study sun table take talk \
    team tell test thing think time top town travel tree true turn under use voice wait walk warm watch water way \
    week west white whole wind winter wood word work world write year young";

/// `count` words that depend on the seed alone, each after a space.
pub fn random_words(seed: u64, count: usize) -> String {
    static LIST: std::sync::LazyLock<Vec<&str>> = std::sync::LazyLock::new(|| WORDS.split(' ').collect());
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..count).flat_map(|_| [" ", LIST[rng.random_range(0..LIST.len() as u32) as usize]]).collect()
}
