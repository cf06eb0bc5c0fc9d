// Makes every stable and beta call through the official package, and checks the answers.
import assert from "node:assert/strict";
import AgonesSDK from "@google-cloud/agones-sdk";

const sdk = new AgonesSDK();
await sdk.connect();
sdk.health();
const allocated = new Promise((resolve) =>
  sdk.watchGameServer((server) => server.status.state === "Allocated" && resolve(), () => {}),
);

await sdk.reserve(60);
assert.equal((await sdk.getGameServer()).status.state, "Reserved");
await sdk.ready();
await sdk.allocate();
await allocated;

const { objectMeta, status } = await sdk.getGameServer();
assert.deepEqual(status.portsList, [{ name: "default", port: 7777 }]);
await sdk.setLabel("created", String(objectMeta.creationTimestamp));
await sdk.setAnnotation("uid", objectMeta.uid);

const { beta } = sdk;
await beta.setCounterCapacity("rooms", 20);
await beta.setCounterCount("rooms", 12);
await beta.incrementCounter("rooms", 5);
await beta.decrementCounter("rooms", 2);
await assert.rejects(beta.incrementCounter("rooms", 6), /OUT_OF_RANGE/);
assert.equal(await beta.getCounterCount("rooms"), 15);

await beta.setListCapacity("players", 5);
await beta.appendListValue("players", "new");
await assert.rejects(beta.appendListValue("players", "new"), /ALREADY_EXISTS/);
await beta.deleteListValue("players", "test1");
assert.deepEqual(await beta.getListValues("players"), ["test0", "test2", "new"]);

await sdk.shutdown();
sdk.close();
// Closing does not cancel the watch, which would keep Node.js running.
process.exit(0);
