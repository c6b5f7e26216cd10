const { content } = await Files.readTextFile({ path: "invoices.csv" });
const owed: Record<string, number> = {};
for (const row of CSV.parse(content)) {
  if (row.status === "overdue") owed[row.customer] = (owed[row.customer] ?? 0) + Number(row.amount);
}
const entities = Object.entries(owed).map(([name, sum]) => ({ name, entityType: "customer", observations: [`owes ${sum}`] }));
await Memory.createEntities({ entities });
return owed;
