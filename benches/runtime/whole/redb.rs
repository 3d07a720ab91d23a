//! Load for redb: commits of many small writes, and reads between them.

use redb::{Database, Durability, ReadableTable, TableDefinition};

const TABLE: TableDefinition<u64, &[u8]> = TableDefinition::new("table");

fn main() -> Result<(), redb::Error> {
    let database =
        Database::builder().create_with_backend(redb::backends::InMemoryBackend::new())?;
    let (mut key, mut sum) = (1_u64, 0);
    for _ in 0..700 {
        let mut transaction = database.begin_write()?;
        transaction.set_durability(Durability::Immediate);
        let mut table = transaction.open_table(TABLE)?;
        for _ in 0..500 {
            key = key.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            table.insert(key >> 47, &[key as u8; 100][..])?;
            sum += table.get(key >> 20 & 0x1_FFFF)?.map_or(0, |it| u64::from(it.value()[0]));
        }
        drop(table);
        transaction.commit()?;
    }
    println!("{sum}");
    Ok(())
}
