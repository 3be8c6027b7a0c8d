//! What `warmlap ci` tells a pull request.

pub mod comment;
pub mod context;
pub mod github;
