//! Bearer tokens. Only their hashes are stored; with 256 random bits, a fast hash is enough.

use serde::Serialize;
use sqlx::Row;
use sqlx::sqlite::SqliteRow;
use warmlap_core::api::Role;
use warmlap_core::digest::Digest;

use super::{Store, now, rfc3339};

#[derive(Clone, Debug, Serialize)]
pub struct Token {
    pub id: String,
    pub name: String,
    pub role: Role,
    pub created_at: String,
}

impl Token {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            name: row.try_get("name")?,
            role: row.try_get::<&str, _>("role")?.parse().map_err(|error: String| sqlx::Error::Decode(error.into()))?,
            created_at: rfc3339(row.try_get("created_at")?),
        })
    }
}

fn hash(secret: &str) -> String {
    Digest::of_bytes(secret.as_bytes()).to_string()
}

impl Store {
    /// The token and its secret, which is not kept.
    pub async fn create_token(&self, name: &str, role: Role) -> sqlx::Result<(Token, String)> {
        let secret = format!("wl_{}", hex::encode(rand::random::<[u8; 32]>()));
        let row = sqlx::query(
            "INSERT INTO tokens (id, name, role, secret_hash, created_at) VALUES (?, ?, ?, ?, ?) RETURNING *",
        )
        .bind(hex::encode(rand::random::<[u8; 6]>()))
        .bind(name)
        .bind(role.to_string())
        .bind(hash(&secret))
        .bind(now())
        .fetch_all(&self.writer)
        .await?;
        Ok((Token::from_row(row.first().ok_or(sqlx::Error::RowNotFound)?)?, secret))
    }

    /// The live token that an `Authorization` header names.
    pub async fn authenticate(&self, header: Option<&str>) -> sqlx::Result<Option<Token>> {
        let Some((_, secret)) =
            header.and_then(|h| h.split_once(' ')).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Ok(None);
        };
        let query =
            sqlx::query("SELECT * FROM tokens WHERE secret_hash = ? AND revoked_at IS NULL").bind(hash(secret.trim()));
        query.fetch_optional(&self.readers).await?.as_ref().map(Token::from_row).transpose()
    }

    pub async fn tokens(&self) -> sqlx::Result<Vec<Token>> {
        let query = sqlx::query("SELECT * FROM tokens WHERE revoked_at IS NULL ORDER BY created_at");
        query.fetch_all(&self.readers).await?.iter().map(Token::from_row).collect()
    }

    /// Whether there was such a token.
    pub async fn revoke_token(&self, id: &str) -> sqlx::Result<bool> {
        let query =
            sqlx::query("UPDATE tokens SET revoked_at = ? WHERE id = ? AND revoked_at IS NULL").bind(now()).bind(id);
        Ok(query.execute(&self.writer).await?.rows_affected() > 0)
    }
}
