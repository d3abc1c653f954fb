// Runs w2s on the active image and opens the result. `w2s fiji` installs this file.
// All text to and from w2s is percent-encoded: see w2s.cli.fiji_bridge.

requires("1.53t");
python = decodeText("@PYTHON@");
bridge = "w2s.cli.fiji_bridge";
if (!File.exists(python))
    exit("w2s was moved or uninstalled: " + python + " does not exist.\n"
        + "Run 'w2s fiji' again, with --overwrite.");
title = getTitle();

Dialog.create("w2s");
Dialog.addChoice("Command", newArray("restore", "denoise", "deconvolve"));
Dialog.addString("Aperture (NA)", "", 8);
Dialog.addString("Emission (nm, per channel)", "", 16);
Dialog.addString("Options", "", 40);
Dialog.addMessage("deconvolve requires the aperture and the emission, such as 1.4 and 450,525.\n"
    + "Options are those of the command line, such as --remove-haze.");
Dialog.show();
command = Dialog.getChoice();
options = formatOption("--na", Dialog.getString());
options = options + formatOption("--wavelength", Dialog.getString());
options = options + Dialog.getString();

encodedDirectory = exec(python, "-P", "-m", bridge, "create-directory");
directory = decodeText(String.trim(encodedDirectory));
if (!File.isDirectory(directory))
    exit("w2s does not start with " + python + ".\nReinstall it, and run 'w2s fiji' again.");
inputPath = directory + File.separator + "input.tif";
resultPath = directory + File.separator + "result.tif";
resultTitle = replace(title, "\\.[A-Za-z][A-Za-z0-9]{1,3}$", "") + " (" + command + ")";

// Saving the image itself would change its title and path, and mark it as saved.
wasBatchMode = is("Batch Mode");
if (!wasBatchMode) setBatchMode(true);
imageId = getImageID();
hasSelection = selectionType() != -1;
if (hasSelection) run("Select None");  // a duplicate would be cropped to it
run("Duplicate...", "title=w2s-input duplicate");
saveAs("Tiff", inputPath);
close();
selectImage(imageId);
if (hasSelection) run("Restore Selection");
if (!wasBatchMode) setBatchMode(false);

showStatus("Running w2s " + command + "...");
encodedMessages = exec(python, "-P", "-m", bridge, "run", command, encodeText(inputPath),
    encodeText(resultPath), encodeText(title), encodeText(resultTitle), encodeText(options));
messages = decodeText(String.trim(encodedMessages));

// w2s gives a result its name only when it is complete.
hasResult = File.exists(resultPath);
if (hasResult) {
    open(resultPath);
    rename(resultTitle);
    setOption("Changes", true);
}
isDeleted = File.delete(inputPath);
isDeleted = File.delete(resultPath);
isDeleted = File.delete(directory);
showStatus("");
if (!hasResult) exit("w2s " + command + " failed.\n" + messages);
if (messages != "") print("w2s " + command + ": " + messages);

function formatOption(flag, value) {
    if (String.trim(value) == "") return "";
    return flag + "=" + replace(value, "\\s", "") + " ";
}

// The leading space keeps an empty text an argument on Windows.
function encodeText(text) {
    return "" + call("java.net.URLEncoder.encode", " " + text, "UTF-8");
}

function decodeText(text) {
    return "" + call("java.net.URLDecoder.decode", text, "UTF-8");
}
