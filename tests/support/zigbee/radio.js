// The real Zigbee2MQTT with only its radio adapter replaced, so every frame is built and parsed by the real code.
// The devices live in the test's process. Each line on stdin is a call, or a device's answer to a frame on stdout.
const readline = require("node:readline");
const {setTimeout: sleep, setImmediate: turn} = require("node:timers/promises");
const {Zcl, Zdo} = require("zigbee-herdsman");
const {Adapter} = require("zigbee-herdsman/dist/adapter/adapter");
const {Device} = require("zigbee-herdsman/dist/controller/model");
const {clearGlobalStore} = require("zigbee-herdsman-converters");
const {Controller} = require("zigbee2mqtt/dist/controller");
const settings = require("zigbee2mqtt/dist/util/settings");

const {GLOBAL, SPECIFIC} = Zcl.FrameType;
const REPORT_AFTER_MS = 3; // the bridge has dealt with the acknowledgement by then
const tell = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);
const withBuffers = (_, value) => (value?.type === "Buffer" ? Buffer.from(value.data) : value);
const awaited = new Map();
const onAir = new Set();
let controller, radio;
let serial = 0;

function aired(work) {
    const settled = work.catch(() => {}).then(() => onAir.delete(settled));
    onAir.add(settled);
    return settled;
}

function named(cluster, record) {
    const [name, known] = Object.entries(cluster.attributes).find(([, it]) => it.ID === record.attrId) ?? [];
    return {...record, name: name ?? `${record.attrId}`, isNumber: known?.type < Zcl.DataType.OCTET_STR};
}

class Radio extends Adapter {
    hasZdoMessageOverhead = false;
    queues = new Map();
    start = async () => "resumed";
    stop = async () => {};
    permitJoin = async () => {};
    supportsBackup = async () => false;
    getCoordinatorIEEE = async () => "0x00000000000000c0";
    getCoordinatorVersion = async () => ({type: "test", meta: {}});
    getNetworkParameters = async () => ({panID: 0x1a62, extendedPanID: "0xdddddddddddddddd", channel: 11});
    sendZclFrameToAll = async () => {};
    sendZclFrameToGroup = async () => {};
    sendZdo = async () => [Zdo.Status.SUCCESS, undefined];
    waitFor = () => ({promise: new Promise(() => {}), cancel() {}});

    // As on real adapters, a device gets one frame at a time.
    sendZclFrameToEndpoint(_ieee, address, endpoint, frame) {
        if (frame.command.name === "defaultRsp") return Promise.resolve();
        const sent = Promise.resolve(this.queues.get(address)).then(() => this.deliver(address, endpoint, frame));
        this.queues.set(address, aired(sent));
        return sent;
    }

    async deliver(address, endpoint, {cluster, command, header, payload}) {
        if (header.isGlobal && Array.isArray(payload)) payload = payload.map((it) => named(cluster, it));
        for (const point of payload.dpValues ?? []) point.data = Buffer.from(point.data);
        const answer = await new Promise((resolve) => {
            awaited.set(++serial, resolve);
            tell({frame: serial, address, endpoint, cluster: cluster.name, command: command.name, payload});
        });
        if (answer.takes) await sleep(answer.takes * 1000);
        if (!answer.heard) throw new Error("no acknowledgement");
        for (const later of answer.reports) {
            aired(sleep(REPORT_AFTER_MS).then(() => this.receive({address, endpoint, ...later})));
        }
        const reply = (it) => this.receive({address, endpoint, cluster, ...it}, header);
        if (answer.reply) return reply(answer.reply);
        if (header.frameControl.disableDefaultResponse) return;
        return reply({command: "defaultRsp", payload: {cmdId: command.ID, statusCode: 0}});
    }

    receive({address, endpoint, cluster, command, payload, raw}, asked) {
        if (typeof cluster !== "object") cluster = Zcl.Utils.getCluster(cluster, undefined, {});
        if (raw) return this.arrive(address, endpoint, cluster, undefined, Buffer.from(raw));
        if (command === "report" || command === "readRsp") {
            payload = payload.map((it) => {
                const known = cluster.attributes[it.name];
                if (it.dataType === Zcl.DataType.UINT64) it.attrData = BigInt(it.attrData);
                return {attrId: known?.ID ?? Number(it.name), dataType: known?.type ?? Zcl.DataType.UINT16, ...it};
            });
        }
        const isPress = command in cluster.commands && !(command in cluster.commandsResponse);
        const type = isPress || command in cluster.commandsResponse ? SPECIFIC : GLOBAL;
        const direction = isPress ? Zcl.Direction.CLIENT_TO_SERVER : Zcl.Direction.SERVER_TO_CLIENT;
        const number = asked?.transactionSequenceNumber ?? ++serial % 256;
        const frame = Zcl.Frame.create(type, direction, true, asked?.manufacturerCode, number, command, cluster, payload, {});
        return this.arrive(address, endpoint, cluster, frame.header, frame.toBuffer());
    }

    arrive(address, endpoint, cluster, header, data) {
        const received = {
            address, endpoint, clusterID: cluster.ID, header, data,
            linkquality: 60 + (++serial % 97), groupID: 0, wasBroadcast: false, destinationEndpoint: 1,
        };
        this.emit("zclPayload", received);
        return received;
    }
}
Adapter.create = async (...options) => {
    Device.resetCache(); // a straggler of the last house may have filled it again
    return (radio = new Radio(...options));
};

const calls = {
    async start() {
        settings.reRead();
        clearGlobalStore();
        controller = new Controller(undefined, async () => {});
        controller.extensions.delete(controller.getExtension("Configure")); // the devices were paired long ago
        await controller.start();
        controller.mqtt.client.stream.setNoDelay();
        await calls.idle();
    },
    async stop() {
        await calls.idle();
        await controller?.stop();
        controller = radio = undefined;
    },
    // Returns once the broker has nothing more for the bridge, nor the bridge for the broker, and the air is clear.
    async idle() {
        for (let before; controller && before !== serial; ) {
            before = serial;
            await Promise.all(onAir);
            for (const _ of ["what it is sent", "what it says to that"]) {
                await turn();
                await controller?.mqtt.client.unsubscribeAsync("a round trip that no other client sees");
            }
            if (onAir.size) before = undefined;
        }
    },
    save: () => controller.state.save(),
    receive: (frame) => void radio?.receive(frame),
    announce: (device) => void radio.emit("zdoResponse", Zdo.ClusterId.END_DEVICE_ANNOUNCE, [0, device]),
};

// Some converters leave a send unawaited, which only a deaf device shows.
process.on("unhandledRejection", (error) => console.error(error));
readline.createInterface(process.stdin).on("close", process.exit).on("line", async (line) => {
    const message = JSON.parse(line, withBuffers);
    if (message.frame) {
        awaited.get(message.frame)(message);
        return awaited.delete(message.frame);
    }
    try {
        await calls[message.call](message.argument);
        tell({returned: message.id});
    } catch (error) {
        tell({returned: message.id, error: error.stack});
    }
});
