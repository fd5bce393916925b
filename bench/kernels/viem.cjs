// Decodes the logs of a file of replies with viem. A worker as worker.py describes.
const { createHash } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");
const { decodeEventLog, parseAbi } = require("viem");

const [file, declaration] = process.argv.slice(2);
const abi = parseAbi([declaration]);
const replies = readFileSync(file, "utf8").trimEnd().split("\n");
const logs = replies.flatMap((reply) => JSON.parse(reply).result);

function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

function run() {
  const hash = createHash("sha256");
  let seconds = 0;
  // In pieces, so that the collector is not charged for keeping every result.
  for (let first = 0; first < logs.length; first += 1000) {
    const piece = logs.slice(first, first + 1000);
    const began = cpuSeconds();
    const events = piece.map(({ topics, data }) => decodeEventLog({ abi, topics, data }));
    seconds += cpuSeconds() - began;
    for (const { args } of events) {
      hash.update(`${abi[0].inputs.map(({ name }) => args[name]).join("\t").toLowerCase()}\n`);
    }
  }
  return { seconds, digest: hash.digest("hex") };
}

const versions = { viem: require("viem/package.json").version, "Node.js": process.versions.node };
console.log(JSON.stringify(versions));
createInterface({ input: process.stdin }).on("line", () => console.log(JSON.stringify(run())));
