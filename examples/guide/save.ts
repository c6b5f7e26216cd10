return await Gateway.save({
  name: "owed_by",
  code: `/** What one customer owes in overdue invoices. */
export default async (args: { customer: string }) => {
  const { content } = await Files.readTextFile({ path: "invoices.csv" });
  const late = CSV.parse(content).filter((row) => row.customer === args.customer && row.status === "overdue");
  return late.reduce((sum, row) => sum + Number(row.amount), 0);
};`,
});
