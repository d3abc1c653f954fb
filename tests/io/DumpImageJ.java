import ij.ImagePlus;
import ij.io.FileSaver;
import ij.io.Opener;
import ij.measure.Calibration;
import ij.process.ImageProcessor;
import ij.process.LUT;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** Prints a JSON line per file with what ImageJ shows, and saves a copy as PATH.saved.tif. */
public class DumpImageJ {
  public static void main(String[] paths) {
    PrintStream output = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    for (String path : paths) {
      ImagePlus image = new Opener().openImage(path);
      Calibration calibration = image.getCalibration();
      List<Object> values = new ArrayList<>(), labels = new ArrayList<>();
      for (int plane = 1; plane <= image.getStackSize(); plane++) {
        ImageProcessor processor = image.getStack().getProcessor(plane);
        for (int i = 0; i < processor.getPixelCount(); i++) {
          boolean isRgb = image.getBitDepth() == 24;
          values.add(isRgb ? processor.get(i) & 0xFFFFFF : calibration.getCValue(processor.getf(i)));
        }
        labels.add(quote(image.getStack().getSliceLabel(plane)));
      }
      List<Object> colours = new ArrayList<>(), ranges = new ArrayList<>();
      for (LUT table : image.getLuts()) {
        colours.add(List.of(table.getRed(255), table.getGreen(255), table.getBlue(255)));
        ranges.add(List.of(calibration.getCValue(table.min), calibration.getCValue(table.max)));
      }
      output.printf(
          "{\"shape\": %s, \"steps\": %s, \"corner\": %s, \"unit\": %s, \"values\": %s,"
              + " \"labels\": %s, \"colours\": %s, \"ranges\": %s, \"info\": %s}%n",
          List.of(
              image.getNFrames(), image.getNSlices(), image.getNChannels(),
              image.getHeight(), image.getWidth()),
          List.of(
              calibration.frameInterval, calibration.pixelDepth,
              calibration.pixelHeight, calibration.pixelWidth),
          List.of(calibration.getX(0), calibration.getY(0)),
          quote(calibration.getUnit()), values, labels, colours, ranges,
          quote(image.getInfoProperty()));
      new FileSaver(image).saveAsTiff(path + ".saved.tif");
    }
  }

  private static String quote(String text) {
    if (text == null) {
      return "null";
    }
    StringBuilder escaped = new StringBuilder("\"");
    text.chars().forEach(character -> escaped.append(String.format("\\u%04x", character)));
    return escaped + "\"";
  }
}
