// For each line {entry, data, opts} on standard input, prints Node's error message, or null.
import { createInterface } from "node:readline";
import { Queue } from "bullmq";
import { Redis } from "ioredis";

const connection = new Redis(process.argv[2]);
const queue = new Queue("verdicts", { connection });

for await (const line of createInterface({ input: process.stdin })) {
  const { entry, data, opts } = JSON.parse(line);
  let message = null;
  try {
    await (entry === "add" ? queue.add("probe", data, opts) : queue.addBulk([{ name: "probe", data, opts }]));
  } catch (error) {
    message = error.message;
  }
  await connection.flushdb();
  console.log(JSON.stringify(message));
}
await queue.close();
connection.disconnect();
