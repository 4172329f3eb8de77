// Prints every definition of the installed converters: as the bridge would list it, and what a device says to be one.
const converters = require("zigbee-herdsman-converters");
const folder = require("node:path").dirname(require.resolve("zigbee-herdsman-converters"));

// No definition lists its endpoints, but it names or uses them.
function endpointsOf(raw, definition, exposes) {
    const anyDevice = {endpoints: [{ID: 1, inputClusters: []}], getEndpoint: (ID) => ({ID})};
    const named = Object.values(definition.endpoint?.(anyDevice) ?? {});
    const used = [...`${raw.configure}`.matchAll(/getEndpoint\((\d+)\)/g)].map(([, ID]) => ID);
    if (definition.model === "VZM36") used.push(2); // its fan
    const ids = [1, ...named, ...used, ...exposes.map((it) => it.endpoint)].map(Number).filter(Boolean);
    return [...new Set(ids)].map((ID) => ({ID}));
}

const files = new Set(Object.values(require(`${folder}/models-index.json`)).flat().map(([file]) => file));
const entries = [...files].flatMap((file) => require(`${folder}/devices/${file}`).definitions).map((raw) => {
    const definition = converters.prepareDefinition(raw);
    const {model, vendor, description, zigbeeModel, fingerprint} = definition;
    const exposes = Array.isArray(definition.exposes) ? definition.exposes : definition.exposes({isDummyDevice: true}, {});
    const endpoints = endpointsOf(raw, definition, exposes);
    const brands = (raw.whiteLabel ?? []).filter((it) => it.fingerprint);
    const prints = [...(fingerprint ?? []), ...(zigbeeModel ?? []).map((modelID) => ({modelID}))];
    for (const brand of brands) prints.push(...brand.fingerprint.map((it) => ({modelID: prints[0].modelID, ...it})));
    const identities = [...new Set(prints.map((it) => JSON.stringify({endpoints, ...it})))].map((it) => JSON.parse(it));
    return {identities, brands: brands.map((it) => it.model), definition: {model, vendor, description, exposes}};
});
process.stdout.write(JSON.stringify(entries));
