const { entities } = await Memory.searchNodes({ query: "owes" });
const lines = entities.map((customer) => `- ${customer.name} ${customer.observations.at(-1)}`);
await Files.writeFile({ path: "overdue.md", content: `# Overdue\n${lines.join("\n")}` });
return `Listed ${lines.length} customers.`;
